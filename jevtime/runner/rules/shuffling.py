"""The order of the cases in a race or a search, which may end before they have sent them all."""

import random
from collections import defaultdict

from jevtime.model.case import Case


def shuffled(cases: list[Case], seed: int) -> list[Case]:
    """Returns them in a random order in which each gold label is spread evenly, so any first part is like the whole."""
    rng = random.Random(f"cases {seed}")
    by_labels: defaultdict[tuple[str | None, ...], list[Case]] = defaultdict(list)
    for case in rng.sample(cases, len(cases)):
        by_labels[case.labels].append(case)
    placed = [((rank + rng.random()) / len(own), case) for own in by_labels.values() for rank, case in enumerate(own)]
    return [case for _, case in sorted(placed, key=lambda each: each[0])]
