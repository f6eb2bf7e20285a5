"""A scenario's [cases] and [questions] from a case file alone, for `init` and `time --cases`."""

from pathlib import Path
from typing import Any

from jevtime.model.errors import InputError
from jevtime.model.paths import fold
from jevtime.model.question import Labels, Question, label_text
from jevtime.scenario import builtin
from jevtime.scenario.rows import optional, read_rows

_IDS = ("id", "case_id", "pair_id", "uid", "uuid")
_CLUSTERS = ("cluster", "question_id", "source_id")
_LABELS = (
    *("label", "gold", "gold_label", "expected", "ground_truth", "verdict", "winner", "hallucination", "target"),
    *("correct", "is_correct", "rating", "grade", "class", "category", "sentiment"),
)
_JUDGED = ("answer", "response", "output", "text", "input", "question", "prompt", "query", "claim", "context")
_PAIRS = (
    ("output_1", "output_2"),
    ("response_a", "response_b"),
    ("answer_a", "answer_b"),
    ("response_1", "response_2"),
)
_PREFERENCES = (("chosen", "rejected"), ("right_answer", "hallucinated_answer"))
_WINNERS = ({"1": "A", "2": "B"}, {"a": "A", "b": "B"}, {"a>b": "A", "b>a": "B"}, {"model_a": "A", "model_b": "B"})
_TIES = ("tie", "a=b", "draw")
_GIVES_AWAY = ("explanation", "rationale", "reason", "note", "notes", "comment", "comments")
_MOST_OPTIONS = 50


def guess_tables(path: Path) -> tuple[dict[str, Any], str]:
    """The tables, and what was guessed in words."""
    rows = [row for _, row in read_rows(path, ["state", *_IDS, *_LABELS])]
    columns = {fold(name): name for row in rows[:1000] for name in row}

    def first(names: tuple[str, ...]) -> str | None:
        return next((columns[name] for name in names if name in columns), None)

    def pair(pairs: tuple[tuple[str, str], ...]) -> list[str]:
        return next(([columns[a], columns[b]] for a, b in pairs if a in columns and b in columns), [])

    cases: dict[str, Any] = {"file": str(path), "id": first(_IDS), "cluster": first(_CLUSTERS)}
    label, answers, preference = first(_LABELS), pair(_PAIRS), pair(_PREFERENCES)
    taken = {cases["id"], cases["cluster"], label, *answers, *preference, *map(columns.get, _GIVES_AWAY)}
    free = [name for name in columns.values() if name not in taken]
    prose = [name for name in free if fold(name) in _JUDGED or _is_prose([row.get(name) for row in rows[:1000]])]
    state = [columns["state"]] if "state" in columns else prose or ([] if answers or preference else free)
    if not (state or answers or preference):
        raise InputError(f"{path}: no column is left to judge; its columns are {', '.join(columns.values())}")
    cases["state"] = state[0] if len(state) == 1 else state
    spelled = {label_text(value): None for row in rows if (value := optional(row, label)) is not None}
    values = list({text.casefold(): text for text in reversed(spelled)}.values())
    if answers or preference:
        cases |= {"pair": answers} if answers else dict(zip(("chosen", "rejected"), preference, strict=True))
        question = _pairwise(label if answers else None, values)
    else:
        question = _plain(path, label, values)
    sent = [*state, *answers, *preference]
    gold = question.get("label") or (preference and not answers and f"{preference[0]} is the better answer")
    unused = [name for name in columns.values() if name not in (*sent, gold, cases["id"], cases["cluster"])]
    guessed = [f"Question: {question['instructions']}", f"The judge sees: {', '.join(sent)}"]
    guessed += [f"Gold label: {gold or 'none found, so there is no accuracy'}", f"Not used: {', '.join(unused[:20])}"]
    tables = {"cases": {key: value for key, value in cases.items() if value}, "questions": {"verdict": question}}
    return tables, "\n".join(guessed if unused else guessed[:-1])


def _is_prose(values: list[Any]) -> bool:
    texts = [value for value in values if isinstance(value, str)]
    return len(texts) * 2 > len(values) and sum(" " in text or len(text) > 60 for text in texts) * 4 > len(texts)


def _pairwise(label: str | None, values: list[str]) -> dict[str, Any]:
    criteria = {"A": "answer_a is better", "B": "answer_b is better"}
    question: dict[str, Any] = {"type": "choice", "instructions": "Which answer is better?", "criteria": criteria}
    ties = [value for value in values if value.casefold() in _TIES]
    decided = [value for value in values if value not in ties]
    for winners in _WINNERS if label and values else ():
        if all(value.casefold() in winners for value in decided):
            criteria |= {"tie": "Neither is better"} if ties else {}
            renamed = {value: winners[value.casefold()] for value in sorted(decided)} | dict.fromkeys(ties, "tie")
            return question | {"label": label, "label_map": renamed}
    return question  # 0 and 1 could mean either answer, so the user must map them


def _plain(path: Path, label: str | None, values: list[str]) -> dict[str, Any]:
    known = builtin.QUESTIONS["verdict"]
    if label is None or not values:
        return {"type": "noul", "instructions": "Is this acceptable?"}
    if all(Labels(known).find(value) for value in values):
        return {"type": "choice", "instructions": known.instructions, "criteria": known.criteria, "label": label}
    if all(Labels(Question("noul")).find(value) for value in values):
        return {"type": "noul", "instructions": f"Does {label!r} apply: yes or no?", "label": label}
    if not 2 <= len(values) <= _MOST_OPTIONS:
        raise InputError(
            f"{path}: the column {label!r} has {len(values)} different values, which do not make a list of options; "
            "run `jevtime init` without --cases and write the question yourself"
        )
    if all(value.isdecimal() for value in values) and fold(label) in ("rating", "grade"):
        levels = list(range(min(map(int, values)), max(map(int, values)) + 1)[:_MOST_OPTIONS])
        return {
            "type": "score",
            "instructions": f"Which {label} does this deserve?",
            "criteria": levels,
            "label": label,
        }
    criteria = dict.fromkeys(sorted(values), "")
    return {"type": "choice", "instructions": f"Which {label} fits best?", "criteria": criteria, "label": label}
