"""What CSV files and worksheets share: a header somewhere below the titles, and rows of cells under it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from jevtime.model.errors import InputError
from jevtime.model.paths import fold

HEADER_WITHIN = 100  # rows
_LONGEST_NAME = 200

Cells = list[str]


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader is after. They help to find the header, the sheet, or the rows inside an object."""

    named: Sequence[str] = ()  # by the user
    likely: Sequence[str] = ()  # usual names, of which a file may have none
    is_log: bool = False  # whether each row is a request, and not a case

    def count_in(self, cells: Cells) -> int:
        present = {fold(cell) for cell in cells if len(cell) < _LONGEST_NAME}
        return len(present.intersection(map(fold, (*self.named, *self.likely))))

    def marks_header(self, cells: Cells) -> bool:
        """One familiar word is no proof: `correct` is as often a value as a name."""
        named_count = Wanted(self.named).count_in(cells)
        if named_count >= 2 or named_count == len(self.named) == 1:
            return True
        return self.count_in(cells) * 2 > max(_filled(cells), min(len(cells), 2))


def find_header(rows: Sequence[Cells], wanted: Wanted) -> int:
    """The position of the first row with the most wanted names, or else of the first full row."""
    marked = [position for position, cells in enumerate(rows) if wanted.marks_header(cells)]
    if marked:
        return max(marked, key=lambda position: wanted.count_in(rows[position]))
    widths = [width for width in map(_filled, rows) if width > 1]
    usual_width = median_high(widths) if widths else 1
    for position, cells in enumerate(rows):
        if _is_full(cells, usual_width):
            return position
    return 0


def _filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_full(cells: Cells, usual_width: int) -> bool:
    """One name may be missing: that of an index, or of any column of a table too wide to be taken for a title."""
    filled = _filled(cells)
    if filled >= usual_width:
        return True
    return filled == usual_width - 1 > 0 and (filled >= 3 or not cells[0].strip())


def column_names(cells: Cells) -> list[str]:
    names = [cell.strip().strip('"') for cell in cells]
    for name, times in Counter(names).items():
        if name and times > 1:
            raise InputError(f"two columns are called {name!r}")
    return names


def named_cells(names: list[str], cells: Cells) -> dict[str, str] | None:
    """None for a blank row, a Markdown fence, or the header again. Cells under no name are left out."""
    if not any(map(str.strip, cells)) or cells == ["```"]:
        return None
    if cells[0].strip() == names[0] and list(map(str.strip, cells)) == names:
        return None
    missing = [""] * (len(names) - len(cells))
    row = dict(zip(names, cells + missing, strict=False))
    row.pop("", None)
    return row
