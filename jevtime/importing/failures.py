"""The columns in which another harness records that a request failed: `ok`, `status` and `error`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from jevtime.model.errors import InputError
from jevtime.model.paths import fold, words_of
from jevtime.model.question import label_text
from jevtime.tables.json_rows import FAILED_LIST
from jevtime.tables.rows import Row, is_blank, is_placeholder, optional

Kind = Literal["ok", "status", "error"]
KINDS: tuple[Kind, ...] = ("ok", "status", "error")

_YES = ("true", "yes", "y", "1")
_NO = ("false", "no", "n", "0")
# A trace leaves its status unset unless the call failed.
_WENT_WELL = re.compile(r"(status_code_)?(ok|unset)|succe\w*|complete\w*|done|finished|no error")
# Exit codes, gRPC and OpenTelemetry differ on 0 and 1, but agree that a code from 2 up is a failure.
_WENT_WRONG = re.compile(
    r"err(?!a)|fail|exception|time[d _-]*out|limit|cancel|abort|unavailable|exhausted|^ko$|^([2-9]|1[0-6])$"
)
_STATUS = re.compile(r"([1-5]\d\d)(?!\S)")
# The registered ones, nginx's 499, and the 520s of Cloudflare and Anthropic.
_FAILING_STATUSES = {status.value for status in HTTPStatus if status >= 400} | {499, *range(520, 531)}
_ERROR_WORDS = {"error", "errors", "err", "errored", "exception", "failed", "failure"}
_STATUS_WORDS = {"status", "outcome", "code", "http", "finish"}
_OK_WORDS = {"ok", "success", "succeeded", "successful"}
_LONGEST_MESSAGE = 200


class Sign(NamedTuple):
    """What one cell says of its request."""

    failed: bool | None  # None: the cell is blank, or its word is unknown
    status: int = 0
    message: str = ""


_SILENT = Sign(None)
_FINE = Sign(False)


@dataclass
class FailureColumn:
    path: str
    kind: Kind
    is_mapped: bool
    signs: dict[int, Sign] = field(default_factory=dict)  # by row, for the cells that are not blank

    def failures(self, has_decision: Sequence[bool]) -> dict[int, Sign]:
        """In a mapped column that states its successes, a row with neither a success nor a decision failed too."""
        failures = {row: sign for row, sign in self.signs.items() if sign.failed}
        if not self.is_mapped or self.kind == "error":
            return failures
        stated = {sign.failed for sign in self.signs.values()}
        if stated == {None}:
            word = next(iter(self.signs.values())).message
            raise InputError(f"{self.kind}={self.path}: {word[:40]!r} says neither success nor failure")
        if False in stated:
            for row, decided in enumerate(has_decision):
                sign = self.signs.get(row, _SILENT)
                if sign.failed is None and not decided:
                    failures[row] = sign
        return failures

    @property
    def holds_statuses(self) -> bool:
        return all(sign.status in _FAILING_STATUSES or sign.failed is False for sign in self.signs.values())


class FailureColumns:
    """Those that the user mapped, and any other whose name and values look the part."""

    def __init__(self, mapping: dict[str, str], ignored: Sequence[str]) -> None:
        self._mapped = [FailureColumn(mapping[kind], kind, is_mapped=True) for kind in KINDS if kind in mapping]
        self._mapped.append(FailureColumn(FAILED_LIST, "error", is_mapped=True))
        self._taken = [fold(name) for name in (*mapping.values(), *ignored)]
        self._others: dict[str, FailureColumn] = {}

    def read(self, number: int, row: Row) -> None:
        for column in self._mapped:
            if (value := optional(row, column.path)) is not None:
                column.signs[number] = _sign(column.kind, value)
        for path, kind, value in _named_for_failure(row):
            if is_blank(value) or self._is_taken(fold(path)):
                continue
            if path not in self._others:
                self._others[path] = FailureColumn(path, kind, is_mapped=False)
            self._others[path].signs[number] = _unmapped_sign(kind, value)

    def _is_taken(self, path: str) -> bool:
        """So are the fields of a taken object, and the columns under a prefix such as `p_*`."""
        return any(
            path == name or path.startswith(name[:-1] if name.endswith("*") else f"{name}.") for name in self._taken
        )

    def settle(self, has_decision: Sequence[bool], has_verdict: Sequence[bool]) -> tuple[dict[int, Sign], list[str]]:
        """Each failed row's sign, and a note for each column that gave some.

        A column that nobody mapped is used if it holds HTTP statuses, or if it takes no row's verdict away.
        """
        failures: dict[int, Sign] = {}
        notes = []
        others = sorted(self._others.values(), key=lambda column: not column.holds_statuses)
        for column in (*self._mapped, *others):
            own = column.failures(has_decision)
            taken_away = [row for row in own if has_verdict[row] and row not in failures]
            if taken_away and not (column.is_mapped or column.holds_statuses):
                raise InputError(_ask_about(column, own))
            if own.keys() - failures.keys():
                notes.append(f"Failed, by the column {column.path!r}: {len(own):,} of {len(has_verdict):,} requests.")
            for row, sign in own.items():
                earlier = failures.get(row, _SILENT)
                message = sign.message if column.kind == "error" else earlier.message or sign.message
                failures[row] = Sign(True, earlier.status or sign.status, message)
        return failures, notes


def _ask_about(column: FailureColumn, failures: dict[int, Sign]) -> str:
    [(commonest, _)] = Counter(sign.message for sign in failures.values()).most_common(1)
    return (
        f"the column {column.path!r} seems to record failed requests, as in {commonest[:40]!r} "
        f"({len(failures):,} in all). If it does, add --map {column.kind + '=' + column.path!r}; "
        f"if not, add --ignore {column.path!r}"
    )


def _named_for_failure(row: Row, prefix: str = "") -> Iterator[tuple[str, Kind, Any]]:
    for name, value in row.items():
        kind = _kind_by_name(name)
        if isinstance(value, dict) and kind != "error":
            yield from _named_for_failure(value, f"{prefix}{name}.")
        elif kind:
            yield prefix + name, kind, value


@lru_cache(maxsize=4096)
def _kind_by_name(name: str) -> Kind | None:
    words = set(words_of(name))
    if words & _ERROR_WORDS or words >= {"timed", "out"}:
        return "error"
    if words & _STATUS_WORDS:
        return "status"
    return "ok" if words & _OK_WORDS else None


def _unmapped_sign(kind: Kind, value: Any) -> Sign:
    """Only what is plain counts: `abs_error` holds fractions, `code` may hold a program, and `exit_code` zeros."""
    sign = _sign(kind, value)
    if kind == "error" and re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?", sign.message):
        return _SILENT
    if kind == "status" and not sign.status and (sign.message == "0" or len(sign.message) > 40):
        return _SILENT
    return sign


def _sign(kind: Kind, value: Any) -> Sign:
    return _sign_of_text(kind, label_text(value)[:_LONGEST_MESSAGE])


@lru_cache(maxsize=4096)
def _sign_of_text(kind: Kind, text: str) -> Sign:
    word = text.casefold()
    if is_placeholder(text) or word in ("none", "-", "[]", "{}"):
        return _FINE if kind == "error" else _SILENT
    if status := _STATUS.match(word):
        code = int(status[1])
        return _FINE if 200 <= code < 300 else Sign(True, code, text)
    if _WENT_WELL.fullmatch(word):
        return _FINE
    if kind == "error":
        return _FINE if word in _NO else Sign(True, message=text)
    if word in _YES:
        return _FINE
    if word in _NO or _WENT_WRONG.search(word):
        return Sign(True, message=text)
    return Sign(None, message=text)
