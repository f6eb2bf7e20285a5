import gzip
import json
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from jevtime import InputError
from jevtime.api.measure import make_plan
from tests.support.cases import ARMS, CHOICE, load, shown

ROWS = [{"id": 1, "state": 'Café, "open"\nlate', "label": "allow"}, {"id": 2, "state": "b; c", "label": "deny"}]
CSV = 'id,state,label\n1,"Café, ""open""\nlate",allow\n2,b; c,deny\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)

SAVED = {
    "plain.jsonl": LINES,
    "lines.json": LINES,
    "blank.jsonl": "\ufeff\n" + LINES.replace("}\n", "}\r\n\r\n"),
    "array.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "set", "cases": ROWS}),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "case.jsonl": LINES.replace('"state"', '"State"').replace("deny", "Deny"),
    "keyed.json": json.dumps({row["id"]: {"state": row["state"], "label": row["label"]} for row in ROWS}),
    "columns.json": json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]}),
    "pandas.json": json.dumps({name: dict(enumerate(row[name] for row in ROWS)) for name in ROWS[0]}),
    "no-errors.json": json.dumps({"cases": ROWS, "errors": []}),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "packed.CSV.GZ": gzip.compress(CSV.encode("utf-16")),
    "plain.csv": CSV,
    "fenced.csv": f"```csv\n{CSV}```\n",
    "typed.csv": CSV.replace("allow", "allow.").replace("deny", "ｄｅｎｙ"),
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


@pytest.mark.parametrize(
    "content", ["label,state,note\nkind,Nice roses,x\nmean,Ugly tulips,\n", "label,state,note\nmean,1,x\nmean,2,\n"]
)
def test_a_last_case_with_the_label_mean_is_no_total(content):
    cases = load("a.csv", content, CHOICE | {"criteria": ["kind", "mean"]})
    assert (len(cases), cases[-1].labels) == (2, ("mean",))


@pytest.mark.parametrize(
    ("part", "ids"),
    [("$.test[*]", "1 2"), ("$.test", "1 2"), ("$.*[?@.label == 'deny']", "2"), ("$..more[0]", "3")],
)
def test_a_json_path_selects_the_rows(part, ids):
    extra = [{"id": 3, "state": "c", "label": "hold"}]
    Path("a.json").write_text(json.dumps({"train": extra, "test": ROWS, "old": {"more": extra}}))
    assert [case.id for case in load(f"a.json#{part}", id="id")] == ids.split()


def test_a_json_path_is_applied_to_each_line_or_to_the_whole_array():
    Path("a.jsonl").write_text("".join(json.dumps({"batch": [row]}) + "\n" for row in ROWS))
    Path("a.json").write_text(json.dumps([{"batch": [row]} for row in ROWS]))
    assert load("a.jsonl#$.batch[*]") == load("a.json#$[*].batch[*]") == load("plain.jsonl", LINES)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("a.json#$.cases[", "does not work as JSONPath"),
        ("a.json#$.nothing[*]", "no rows"),
        ("a.json#$.cases[*].id", "expected an object"),
        ("a.csv#$.cases[*]", "rows of JSON only"),
    ],
)
def test_a_json_path_that_gives_no_rows_is_refused(file, message):
    Path("a.json").write_text(json.dumps({"cases": ROWS}))
    Path("a.csv").write_text(CSV)
    with pytest.raises(InputError, match=message):
        load(file)


def test_a_column_may_be_a_json_path_or_begin_with_a_dollar():
    row = {"turns": [{"text": "a", "by": "user"}, {"text": "b", "by": "bot", "ok": "allow"}], "$ spent": 3}
    cases = load("a.jsonl", json.dumps(row), CHOICE | {"label": "$.turns[-1].ok"}, state=["$.turns[*].text", "$ spent"])
    assert shown(cases) == [("1", {"$.turns[*].text": ["a", "b"], "$ spent": 3}, "allow")]


def test_each_gives_the_gold_of_one_question():
    Path("a.csv").write_text("good,bad,tone\nright,wrong,yes\n")
    noul = {"type": "noul", "instructions": "?"}
    questions = {
        "polite": noul | {"label": "tone"},
        "risk": CHOICE | {"label": None},
        "true": noul,
        "b": noul,
        "c": noul,
    }
    source = {"file": "a.csv", "each": {"good": True, "bad": False}}
    cases = make_plan(ARMS | {"cases": source, "questions": questions}).cases
    assert [case.labels for case in cases] == [("yes", None, gold, None, None) for gold in ("yes", "no")]


def test_chosen_gives_the_gold_of_one_question():
    Path("a.csv").write_text("good,bad\nright,wrong\n")
    pair = {"type": "choice", "criteria": ["A", "B"]}
    source = {"file": "a.csv", "chosen": "good", "rejected": "bad"}
    [case] = make_plan(ARMS | {"cases": source, "questions": {"better": pair, "shorter": pair}}).cases
    assert case.labels[0] in ("A", "B") and case.labels[1] is None


def test_an_empty_list_beside_labels_is_refused_as_ambiguous():
    content = json.dumps([{"state": "a", "y": "yes"}, {"state": "b", "y": []}])
    with pytest.raises(InputError, match="may mean no or no gold"):
        load("a.json", content, {"type": "noul", "instructions": "?", "label": "y"})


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
    "hollow.jsonl": ('{"state": {"text": null}}', "line 1: the column 'state' is empty"),
    "comma.csv": (CSV.replace("b; c", "b, c"), "line 4: 4 cells under 3"),
    "quote.csv": (CSV.replace("b; c", '"b'), "line 4: a stray or unclosed quote"),
    "same.csv": ("id,state,state\n1,a,b\n", "two columns are called 'state'"),
    "latin.csv": (CSV.encode("cp1252"), "not UTF-8"),
    "nothing.jsonl": ("\n", "no rows"),
    "scalar.jsonl": ('"text"\n', "expected an object"),
    "deep.jsonl": ('{"state": ' + "[" * 70 + "]" * 70 + "}", "deeper than the limit of 64"),
    "deeper.jsonl": ('{"state": ' + "[" * 100_000, "nested over 64"),
    "long.jsonl": (json.dumps({"state": "x" * 2**23}), "over the limit of 8 MiB"),
    "book.xlsx": ("PK", "cannot be read as an .xlsx file"),
    "total.csv": (CSV + "Total,2,\n", "line 5: the last row looks like a total"),
    "old.xls": ("", "save it as .xlsx or CSV"),
    "cases.zip": ("PK", "unpack it first"),
    "plain.csv.gz": (CSV, "not a whole gzip file"),
    "torn.csv.gz": (gzip.compress(CSV.encode())[:-12], "not a whole gzip file"),
    "splits.json": (json.dumps({"train": ROWS, "test": ROWS}), r"Name one.*:\n  'splits.json#\$.train\[\*\]'"),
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
    ("lines", "states"),
    [
        (['"Stop" he said', 'a 5" nail'], ['"Stop" he said', 'a 5" nail']),
        (['"Never closed', 'and closed"'], ['"Never closed', 'and closed"']),
        (['"He said ""stop"""', '"two\nlines"'], ['He said "stop"', "two\nlines"]),
    ],
)
def test_quotes_in_tsv_are_text_unless_a_spreadsheet_wrote_them(lines, states):
    content = "state\tlabel\n" + "".join(f"{line}\tallow\n" for line in lines)
    assert [state for _, state, _ in shown(load("a.tsv", content))] == states


def test_a_gzipped_file_is_held_to_the_limit_by_its_unpacked_size(monkeypatch):
    monkeypatch.setattr("jevtime.tables.rows.MAX_FILE_BYTES", 2**20)
    parts = gzip.compress(b"\n" * 2**20) + gzip.compress(LINES.encode())  # the last part's size is small
    with pytest.raises(InputError, match="unpacked, the file is over the limit of 1 MiB"):
        load("a.jsonl.gz", parts)


def test_parquet_bytes_are_text_and_unused_columns_do_no_harm():
    moments = pyarrow.array([1, 2], pyarrow.timestamp("ns"))
    columns = {
        "state": ["café".encode(), b"b"],
        "label": ["allow", "deny"],
        "at": moments,
        "took": pyarrow.array([1, 2], pyarrow.duration("ns")),
        "meta": pyarrow.StructArray.from_arrays([moments], ["at"]),
        "image": [{"bytes": b"\x89PNG"}, None],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    cases = load("a.parquet")
    assert shown(cases) == [("1", "café", "allow"), ("2", "b", "deny")]
    assert json.loads(bytes(cases[0].columns))["meta"] == {"at": "1970-01-01T00:00:00"}
    with pytest.raises(InputError, match="the column 'image' cannot be read as text"):
        load("a.parquet", state=["state", "image.bytes"])


GUARDED_ROW = {"text": "a", "Gold Label": "allow", "meta": {"gold": "allow", "topic": "b"}, "votes": ["allow"]}


@pytest.mark.parametrize(
    ("source", "label"),
    [
        ({"state": ["text", "Gold Label"]}, "Gold Label"),
        ({"state": ["Text", "gold-label"]}, "gold_label"),
        ({"state": "meta"}, "META.gold"),
        ({"state": ["text", "votes[0]"]}, "votes.0"),
        ({"state": ["text", "."]}, "gold_label"),
        ({"state": "$.meta.*"}, "meta.gold"),
        ({"state": "meta"}, "$..gold"),
        ({"state": "$"}, "gold_label"),
        ({"pair": ["text", "gold label"]}, "gold_label"),
        ({"each": {"text": "allow", "meta": "deny"}}, "meta.gold"),
        ({"state": "Meta", "chosen": "meta.topic", "rejected": "text"}, None),
    ],
)
def test_the_answer_is_never_sent_whatever_its_spelling_or_path(source, label):
    with pytest.raises(InputError, match="the judge would see the answer"):
        load("a.jsonl", json.dumps(GUARDED_ROW), CHOICE | {"label": label}, **source)


def test_a_neighbour_of_the_gold_may_be_sent():
    cases = load("a.jsonl", json.dumps(GUARDED_ROW), CHOICE | {"label": "meta.gold"}, state="meta.topic")
    assert shown(cases) == [("1", "b", "allow")]


def test_a_row_may_lack_a_field_of_the_state_but_the_file_may_not():
    content = '{"q": "a", "label": "allow"}\n{"q": "b", "context": "c", "label": "deny"}\n'
    states = [state for _, state, _ in shown(load("a.jsonl", content, state=["q", "context"]))]
    assert states == [{"q": "a", "context": None}, {"q": "b", "context": "c"}]
    with pytest.raises(InputError, match="no column 'contexts'"):
        load("a.jsonl", state=["q", "contexts"])


@pytest.mark.parametrize(
    ("keys", "gold", "label", "scores"),
    [
        ({"criteria": [1, 2, 3, 4, 5]}, 4.6667, "4", (3.6667,)),
        ({"criteria": [1, 2, 3, 4, 5]}, "2,5", "2", (1.5,)),
        ({"criteria": [1, 2, 3, 4, 5]}, "1.25E+00", "0", (0.25,)),
        ({"criteria": [1, 2, 3, 4, 5]}, [1, 1, 2, 1], "0", (0.25,)),
        ({"criteria": [1, 2, 3, 4, 5]}, "[2, 4]", "2", ()),
        ({"criteria": [1, 2, 3, 4, 5]}, 4.0, "3", ()),
        ({"criteria": [1, 2, 3, 4, 5]}, "NA", None, ()),
        ({"criteria": [0, 50, 100]}, 60, "1", (1.2,)),
        ({"criteria": ["bad", "fair", "good"]}, 0.4, "0", (0.4,)),
        ({"criteria": ["bad", "fair", "good"], "label_map": {"1": 0, "2": 1, "3": 2}}, 2.75, "2", (1.75,)),
    ],
)
def test_a_mean_of_raters_keeps_its_exact_level(keys, gold, label, scores):
    [case] = load("a.jsonl", json.dumps({"state": "a", "y": gold}), {"type": "score", "label": "y"} | keys)
    assert (case.labels, case.scores) == ((label,), scores)


@pytest.mark.parametrize("gold", [0.9, 5.1, [4, 6], "good"])
def test_a_score_outside_the_scale_is_refused(gold):
    question = {"type": "score", "criteria": [1, 2, 3, 4, 5], "label": "y"}
    with pytest.raises(InputError, match="is not an option"):
        load("a.jsonl", json.dumps({"state": "a", "y": gold}), question)


def test_scores_follow_the_order_of_the_questions():
    Path("a.csv").write_text("state,label,x,y\na,allow,2,1.5\n")
    score = {"type": "score", "criteria": [1, 2, 3]}
    questions = {"verdict": CHOICE, "x": score | {"label": "x"}, "y": score | {"label": "y"}}
    [case] = make_plan(ARMS | {"cases": {"file": "a.csv"}, "questions": questions}).cases
    assert (case.labels, case.scores) == (("allow", "1", "1"), (None, 1.0, 0.5))
