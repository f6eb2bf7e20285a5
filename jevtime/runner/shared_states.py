"""One copy of the cases' states for all the workers on a machine: a temporary file that each maps into its memory."""

import mmap
import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from tempfile import NamedTemporaryFile

from jevtime.model.case import Case
from jevtime.model.errors import RunError
from jevtime.runner.messages import SharedStates


@contextmanager
def shared(cases: list[Case]) -> Iterator[SharedStates]:
    """The file loses its name on leaving. The workers that have mapped it by then keep its bytes."""
    with NamedTemporaryFile(prefix="jevtime-states-", buffering=2**20) as file:
        try:
            edges = array("q", accumulate((file.write(case.state) for case in cases), initial=0))
            file.flush()
        except OSError as error:
            raise RunError(f"cannot write the workers' copy of the cases to {file.name}: {error.strerror}") from None
        yield SharedStates(path=file.name, edges=edges)


class MappedStates:
    def __init__(self, states: SharedStates) -> None:
        self._edges = states.edges
        descriptor = os.open(states.path, os.O_RDONLY | getattr(os, "O_TEMPORARY", 0))  # Windows asks for that
        self._bytes = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        os.close(descriptor)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, case: int) -> bytes:
        return self._bytes[self._edges[case] : self._edges[case + 1]]
