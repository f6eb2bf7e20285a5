import json
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from jevtime import InputError
from jevtime.api.measure import make_plan
from jevtime.scenario.guess import guess_tables

ROWS = [{"id": 1, "state": 'Café, "open"\nlate', "label": "allow"}, {"id": 2, "state": "b; c", "label": "deny"}]
CSV = 'id,state,label\n1,"Café, ""open""\nlate",allow\n2,b; c,deny\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CHOICE = {"type": "choice", "criteria": ["allow", "hold", "deny"], "label": "label"}
ARMS = {"arms": {"a": {"url": "127.0.0.1:1/v1/systemone"}}}


def load(name, content=None, question=CHOICE, **source):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return make_plan(ARMS | {"cases": {"file": name, **source}, "questions": {"verdict": question}}).cases


def shown(cases):
    return [(case.id, json.loads(bytes(case.state)), *case.labels) for case in cases]


SAVED = {
    "plain.jsonl": LINES,
    "lines.json": LINES,
    "blank.jsonl": "\ufeff\n" + LINES.replace("}\n", "}\r\n\r\n"),
    "array.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "set", "cases": ROWS}),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "case.jsonl": LINES.replace('"state"', '"State"').replace("deny", "Deny"),
    "plain.csv": CSV,
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": 'sep=;\nid;state;label\n1;"Café, ""open""\nlate";allow\n2;"b; c";deny\n',
    "title.csv": "Cases, by state,,\n\n" + CSV + ",,\n\n",
    "spaced.csv": CSV.replace("id,state,label", " ID , State,LABEL,,").replace(",deny", ", DENY "),
    "unicode.txt": 'id\tstate\tlabel\n1\t"Café, ""open""\nlate"\tallow\n2.0\tb; c\tdeny\n'.encode("utf-16"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(name):
    assert shown(load(name, SAVED[name], id="id")) == [(str(row["id"]), row["state"], row["label"]) for row in ROWS]


def test_indentation_in_a_csv_cell_is_kept():
    assert shown(load("a.csv", "label,state\nallow,    return x\n"))[0][1] == "    return x"


def test_parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), "a.parquet")
    assert shown(load("a.parquet", id="id")) == shown(load("a.jsonl", LINES, id="id"))


REFUSED = {
    "gold.jsonl": (LINES.replace("deny", "block"), "line 2: the gold label 'block'"),
    "twice.jsonl": (LINES.replace('"id": 2', '"id": "1"'), "line 2: the id '1' is repeated from line 1"),
    "torn.jsonl": (LINES[:-9], "line 2: not valid JSON"),
    "torn.json": (json.dumps(ROWS)[:-1], "must end with the ]"),
    "column.jsonl": (LINES.replace("state", "states"), "no column 'state'; did you mean 'states'"),
    "unlabelled.csv": (CSV.replace("label", "labels"), "no column 'label'; did you mean 'labels'"),
    "empty.csv": (CSV.replace("b; c", " "), "line 4: the column 'state' is empty"),
    "comma.csv": (CSV.replace("b; c", "b, c"), "line 4: 4 cells under 3"),
    "quote.csv": (CSV.replace("b; c", '"b'), "line 4: a stray or unclosed quote"),
    "same.csv": ("id,state,state\n1,a,b\n", "two columns are called 'state'"),
    "latin.csv": (CSV.encode("cp1252"), "not UTF-8"),
    "nothing.jsonl": ("\n", "no rows"),
    "scalar.jsonl": ('"text"\n', "expected an object"),
    "deep.jsonl": ('{"state": ' + "[" * 70 + "]" * 70 + "}", "deeper than the limit of 64"),
    "deeper.jsonl": ('{"state": ' + "[" * 100_000, "nested over 64"),
    "long.jsonl": (json.dumps({"state": "x" * 2**23}), "over the limit of 8 MiB"),
    "book.xlsx": ("PK", "save or unpack it as CSV"),
    "fake.parquet": ("PK", "not a Parquet file"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(name):
    with pytest.raises(InputError, match=f"{name}.*{REFUSED[name][1]}"):
        load(name, REFUSED[name][0], id="id")


def test_a_file_past_the_size_limit_is_refused_unread():
    with open("huge.jsonl", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="over the limit of 1024 MiB"):
        load("huge.jsonl")


def test_nested_fields_missing_ids_and_unlabelled_rows():
    rows = [{"q": {"text": "a"}, "n": 2**70, "gold": {"ok": value}} for value in (True, 0, "YES", None)]
    cases = load(
        "a.json", json.dumps(rows), {"type": "noul", "instructions": "?", "label": "gold.ok"}, state=["q.text", "n"]
    )
    state = {"q.text": "a", "n": 2**70}
    assert shown(cases) == [("1", state, "yes"), ("2", state, "no"), ("3", state, "yes"), ("4", state, None)]


@pytest.mark.parametrize(
    ("question", "labels"),
    [
        ({"type": "score", "criteria": ["bad", "fair", "good"]}, ["1", "2"]),
        ({"type": "score", "criteria": [1, 2, 3]}, ["0", "1"]),
        ({"type": "choice", "criteria": ["A", "B"], "label_map": {"1": "A", "2": "b"}}, ["A", "B"]),
        ({"type": "choice", "criteria": ["1", "2"], "label_map": {"1": 2, "2": 1}}, ["2", "1"]),
    ],
)
def test_integer_labels(question, labels):
    assert [case.labels[0] for case in load("a.csv", "state,y\na,1\nb,2\n", question | {"label": "y"})] == labels


def test_ratings_that_may_count_from_one_are_refused():
    content = "state,y\n" + "".join(f"s{n},{1 + n % 3}\n" for n in range(30))
    with pytest.raises(InputError, match="levels count from 0"):
        load("a.csv", content, {"type": "score", "criteria": list("abcd"), "label": "y"})


def test_a_guess_keeps_short_answers_finds_ratings_and_says_what_it_left_out():
    Path("a.csv").write_text("question,answer,rating,team\nWhat is it?,7,1,x\nAnd this?,Oslo,3,y\n")
    tables, guessed = guess_tables(Path("a.csv"))
    assert (tables["cases"]["state"], tables["questions"]["verdict"]["criteria"]) == (["question", "answer"], [1, 2, 3])
    assert guessed.endswith("Gold label: rating\nNot used: team")


def test_chosen_and_rejected_are_balanced_and_give_the_gold():
    content = "q,good,bad\n" + "".join(f"q{n},right,wrong\n" for n in range(40))
    cases = shown(
        load("a.csv", content, {"type": "choice", "criteria": ["A", "B"]}, state="q", chosen="good", rejected="bad")
    )
    assert Counter(label for *_, label in cases) == {"A": 20, "B": 20}
    assert all(state[f"answer_{label.lower()}"] == "right" for _, state, label in cases)


def test_a_sample_is_seeded_and_keeps_the_files_order():
    content = "state,label\n" + "".join(f"s{n},allow\n" for n in range(100))
    one, again, other = ([int(case.id) for case in load("a.csv", content, sample=10, seed=seed)] for seed in (1, 1, 2))
    assert one == again == sorted(one) != other and len(one) == 10


@pytest.mark.parametrize(
    ("name", "labels", "fields"),
    [
        ("llmbar/natural.json", {"A": 42, "B": 58}, ["input", "answer_a", "answer_b"]),
        ("halueval/qa_one-turn_data.json", {"A": 250, "B": 250}, ["knowledge", "question", "answer_a", "answer_b"]),
        ("halueval/general_data.head.json", {"yes": 90, "no": 209}, ["user_query", "chatgpt_response"]),
    ],
)
def test_columns_and_labels_are_guessed_from_public_files(data, name, labels, fields):
    cases = shown(make_plan(ARMS | guess_tables(data / name)[0]).cases)
    assert Counter(label for *_, label in cases) == labels and list(cases[0][1]) == fields
