"""What may be stored of the errors and output of a program that jevtime starts.

Such a program can get a key from anywhere, so its text is trusted no more than a setting is. A word is masked if the
program's environment or an .env file holds it and nothing shows it to be harmless, or if it could be a key at all.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from jevtime.model.arms import ServerArm
from jevtime.model.local_paths import without_local_paths
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import Masker, Secrets, masked_scenario, without_possible_keys

_MOST_ENV_FILE_CHARACTERS = 2**20
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*
        (?:(?P<quote>["'])(?P<quoted>(?s:.*?))(?<!\\)(?P=quote) | (?P<bare>.*))""",
    re.MULTILINE | re.VERBOSE,
)


class Withheld(Struct, frozen=True):
    """What one program's text is searched for. It can be handed to another process."""

    secrets: list[str]
    public: str  # The stored scenario. A word that stands there, such as a model's name, need not be masked.
    short_names: dict[str, str]  # This is what a run says in place of each folder.


class Censor:
    def __init__(self, withheld: Withheld) -> None:
        self._withheld = withheld
        self._mask = Masker(withheld.secrets)

    def __call__(self, text: str) -> str:
        if self._withheld.short_names:
            text = without_local_paths(text, self._withheld.short_names)
        return without_possible_keys(self._mask(text), self._withheld.public)


def withheld_from(name: str, scenario: Scenario, folder: Path) -> Withheld:
    """For the program of the arm `name`, which works in `folder`."""
    arm = scenario.servers[name]
    secrets = Secrets(scenario.servers.values(), os.environ)
    public = msgspec.json.encode(masked_scenario(scenario, Masker(secrets.certain))).decode()
    variables = [*os.environ.items(), *_variables_in_files(arm, folder)]
    found = Secrets.among_variables((variable, value) for variable, value in variables if not _is_path(value))
    short_names = {os.path.realpath(folder): ".", os.path.abspath(folder): ".", os.path.expanduser("~"): "~"}
    return Withheld(
        secrets=sorted(secrets.certain | secrets.doubtful | {word for word in found if word not in public}),
        public=public,
        short_names=short_names if arm.is_code else {},
    )


def _is_path(value: str) -> bool:
    """Or a list of paths, as PATH is."""
    return any(os.path.isabs(path) and os.path.exists(path) for path in value.split(os.pathsep)) and "://" not in value


def _variables_in_files(arm: ServerArm, folder: Path) -> Iterator[tuple[str, str]]:
    """Loaders look for an .env file in the working folder or beside a script, and then in each folder above."""
    place = (getattr(arm, "python", None) or "").rpartition(":")[0]
    words = [place, place.replace(".", "/") + ".py", *(word for key in arm.command_keys for word in getattr(arm, key))]
    scripts = filter(os.path.isfile, (folder / os.path.expanduser(word) for word in words))
    folders = {above for start in (folder / ".env", *scripts) for above in Path(os.path.abspath(start)).parents}
    files = {file for each in folders for pattern in (".env*", "*.env") for file in each.glob(pattern)}
    for file in filter(os.path.isfile, files):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as text:
            for line in _ASSIGNMENT.finditer(text.read(_MOST_ENV_FILE_CHARACTERS)):
                yield line["name"], line["quoted"] or (line["bare"] or "").partition(" #")[0].strip()
