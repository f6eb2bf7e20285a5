from jevtime.cases.builtin import *  # noqa: F403
