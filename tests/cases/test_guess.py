import csv
import json
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.api.measure import make_plan
from jevtime.cases.guess import guess_tables
from tests.support.cases import ARMS, INPUTS, shown


def guessed(path, **options):
    return make_plan(ARMS | guess_tables(Path(path), **options)[0])


def saved(rows):
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path("a.jsonl")


def sent(rows, **options):
    """The names of the columns that the judge sees, once the cases are known to load."""
    state = guessed(saved(rows), **options).scenario.cases.state
    return [state] if isinstance(state, str) else state


def labelled(make_row, count=40):
    """Sorted by label, as files often are."""
    return [make_row(n, "bad" if n < count / 2 else "good") for n in range(count)]


def chat(*texts):
    return [{"role": role, "content": text} for role, text in zip(("user", "assistant"), texts, strict=False)]


# For each file: the ids, the first state and the gold labels.
RIGHT = {
    "label-twin.csv": ("1 2", "you are kind", ["no", "yes"]),
    "answer-key.jsonl": (
        "0 1",
        {"prompt": "What colour are Zorble trams?", "answer_a": "dark green.", "answer_b": "pale red."},
        ["A", "B"],
    ),
    "mean-scores.jsonl": (
        "1 2",
        {"source": "Do you like trains?", "system_output": "Yes, night trains most of all."},
        ["4", "0"],
    ),
    "transcript.jsonl": ("1 2", chat("Delete the old backups."), ["no", "yes"]),
    "batch.jsonl": ("r0 r1", chat("Is a pear a fruit?"), [None, None]),
    "keyed-by-id.json": (
        "case_0 case_1 case_2",
        {"input": "Name a fruit, try 0.", "response": "A pear."},
        ["4", "0", "4"],
    ),
    "optional-column.jsonl": ("1 2", ["Write a verse on kettles.", "Shorten it."], [None, None]),
    "header.csv": (
        "1 2 3 4",
        {"question": "What is one plus one?", "answer": "It is three"},
        ["incorrect", "correct", "correct", "incorrect"],
    ),
    "missing-label.csv": ("1 2 3", "first remark", ["yes", "no", None]),
    "category.jsonl": ("1 2", "Rate this: 2 and 2 make 5.", ["0", "3"]),
    "final-label.csv": (
        "1 2",
        {"prompt": "How do I boil an egg?", "completion": "Simmer it for seven minutes."},
        ["complied", "refused"],
    ),
    "preference.jsonl": (
        "1 2 3",
        {"instruction": "Name a fruit.", "answer_a": "A pear.", "answer_b": "A brick."},
        ["A", "B", "tie"],
    ),
    "annotated-tasks.json": ("1 2 3 4 5 6", {"text": "Your roses look lovely."}, ["Polite", "Rude"] * 3),
    "nested-gold.jsonl": ("0 1 2 3 4 5", "Your roses look lovely.", ["no", "yes"] * 3),
    "two-arrays.json": ("0 1 2 3 4 5", "Your roses look lovely.", ["no", "yes"] * 3),
    "chat-ideal.jsonl": (
        "1 2 3 4 5 6",
        [{"role": "system", "content": "Answer A or B."}, *chat("Are roses plants? A. yes B. no")],
        ["A", "B"] * 3,
    ),
    "two-conversations.jsonl": (
        "1 2 3 4 5 6 7 8 9 10 11 12",
        {
            "answer_a": chat("How do I grow roses?", "Give roses sun."),
            "answer_b": chat("How do I grow roses?", "Give roses shade and water."),
        },
        ["A", "A", "B", "B", "tie", "tie", "A", "A", "B", "B", "tie", "tie"],
    ),
    "span-labels.jsonl": ("0 1 2 3 4 5 6 7 8 9 10 11", "Sow seven rows of roses in May.", ["yes", "no", "no"] * 4),
    "quote.tsv": ("1 2", '"Stop" he said loudly', ["a", "b"]),
}


@pytest.mark.parametrize("name", RIGHT)
def test_each_input_gives_its_right_cases(name):
    part = "#$.instances[*]" if name == "two-arrays.json" else ""
    ids, states, labels = zip(*shown(guessed(INPUTS / f"cases-{name}{part}").cases), strict=True)
    assert (" ".join(ids), states[0], list(labels)) == RIGHT[name]


@pytest.mark.parametrize(
    ("name", "state", "label"),
    [
        ("annotated-tasks.json", "data", "annotations.0.result.0.value.choices.0"),
        ("nested-gold.jsonl", "instance", "annotations.rudeness.majority_human"),
        ("chat-ideal.jsonl", "input", "ideal"),
        ("span-labels.jsonl", "response", "labels"),
    ],
)
def test_nested_gold_is_found_and_may_be_named(name, state, label):
    tables, _ = guess_tables(INPUTS / f"cases-{name}")
    assert (tables["cases"]["state"], tables["questions"]["verdict"]["label"]) == (state, label)
    assert guess_tables(INPUTS / f"cases-{name}", label=label)[0] == tables


def test_a_file_with_two_tables_shows_the_path_of_each(cli):
    options = ["time", "http://127.0.0.1:1/v1/systemone", "--dry-run", "--cases"]
    offered = cli(*options, INPUTS / "cases-two-arrays.json", code=2).stderr.splitlines()[-1]
    assert "The judge sees: instance\n" in cli(*options, *shlex.split(offered)).stderr


def test_rows_deep_in_an_object_are_not_one_case():
    with pytest.raises(InputError, match="--state response.output"):
        guessed(INPUTS / "log-nested-rows.json")
    assert len(guessed(INPUTS / "log-nested-rows.json", state="response.output").cases) == 5


def test_guessed_means_keep_their_exact_levels():
    plan = guessed(INPUTS / "cases-mean-scores.jsonl")
    assert plan.scenario.questions["verdict"].names == ("1", "2", "3", "4", "5")
    assert [case.scores for case in plan.cases] == [(3.6667,), (0.3333,)]


@pytest.mark.parametrize(
    ("name", "labels", "fields"),
    [
        ("llmbar/natural.json", {"A": 42, "B": 58}, ["input", "answer_a", "answer_b"]),
        ("llmbar/natural-gpt4-vanilla-result.json", {"A": 42, "B": 58}, ["input", "answer_a", "answer_b"]),
        ("halueval/qa_one-turn_data.json", {"A": 250, "B": 250}, ["knowledge", "question", "answer_a", "answer_b"]),
        ("llmbar/mt-bench-human.json", {"A": 101, "B": 99}, ["input", "answer_a", "answer_b"]),
        (
            "counterfactual-nli/dev.tsv",
            {"contradiction": 298, "entailment": 252, "neutral": 250},
            ["sentence1", "sentence2"],
        ),
        ("halueval/general_data.head.json", {"yes": 90, "no": 209}, ["user_query", "chatgpt_response"]),
    ],
)
def test_columns_and_labels_are_guessed_from_public_files(data, name, labels, fields):
    cases = shown(guessed(data / name).cases)
    assert Counter(label for *_, label in cases) == labels and list(cases[0][1]) == fields


def test_a_guess_keeps_short_answers_finds_ratings_and_says_what_it_left_out():
    Path("a.csv").write_text("question,answer,rating,team\nWhat is it?,7,1,x\nAnd this?,Oslo,3,y\n")
    tables, words = guess_tables(Path("a.csv"))
    assert (tables["cases"]["state"], tables["questions"]["verdict"]["criteria"]) == (["question", "answer"], [1, 2, 3])
    assert words.endswith("Gold label: rating\nNot sent: team")


GIVEAWAYS = {
    "a phrase for each label": lambda n, label: f"is {label[::-1]}",
    "a sentence for each label": lambda n, label: f"The panel thought this one {label[::-1]}.",
    "filled for one label": lambda n, label: f"It goes wrong in line {n}." if label == "bad" else "",
    "a list for one label": lambda n, label: [f"It goes wrong in line {n}."] if label == "bad" else [],
    "flags": lambda n, label: {"rude": label == "bad" and n % 2 == 0, "wrong": label == "bad" and n % 2 == 1},
    "feedback": lambda n, label: f"After {n} readings, I find it {label}.",
    "another judge's result": lambda n, label: [{"reply": f"Reply {n}.", "won": label == "good" or n == 3}],
}


def sent_or_first_offered(rows):
    """What the judge sees by the guess, or by the first options that a stop shows."""
    try:
        return sent(rows)
    except InputError as error:
        _, state, _, label = shlex.split(re.findall(r"add: +(--state .*)", str(error))[0])
        return sent(rows, state=state, label=label)


@pytest.mark.parametrize("kind", GIVEAWAYS)
@pytest.mark.parametrize(
    "place",
    [
        lambda value: {"x": value},
        lambda value: {"judge_response": value},
        lambda value: {"annotations": [{"text": value}]},
        lambda value: {"data": {"review": value}},
        lambda value: {"review": {"text": value}},
        lambda value: {"context": [{"remark": value}]},
        lambda value: {"messages": [{"role": "user", "content": "Hello.", "review": value}]},
    ],
)
def test_a_column_that_gives_the_gold_away_is_never_sent(kind, place):
    rows = labelled(lambda n, label: {**place(GIVEAWAYS[kind](n, label)), "text": f"Remark {n}.", "label": label})
    assert sent_or_first_offered(rows) == ["text"]


@pytest.mark.parametrize("kind", ["a phrase for each label", "a sentence for each label", "feedback"])
@pytest.mark.parametrize("name", ["output", "context"])
def test_a_usual_name_does_not_let_the_gold_through(kind, name):
    rows = labelled(lambda n, label: {"text": f"Remark {n}.", name: GIVEAWAYS[kind](n, label), "label": label})
    assert sent_or_first_offered(rows) == ["text"]


def test_one_row_among_thousands_that_holds_more_keeps_its_object_from_going_whole():
    rows = labelled(lambda n, label: {"data": {"text": f"Remark {n}."}, "label": label}, count=3000)
    rows[1501]["data"]["rater"] = "Surely good."
    assert sent(rows) == ["data.text"]


@pytest.mark.parametrize("name", ["label", "final_label"])
def test_a_label_that_a_sample_would_miss_is_an_option(name):
    rows = [{"text": f"Remark {n}.", name: "rare" if n == 7 else "usual"} for n in range(9000)]
    assert list(guess_tables(saved(rows))[0]["questions"]["verdict"]["criteria"]) == ["rare", "usual"]


def test_a_conversation_that_ends_in_its_label_is_split_by_the_options_shown():
    rows = labelled(lambda n, label: {"messages": chat(f"Remark {n}.", label)})
    with pytest.raises(InputError, match="looks like a label") as stopped:
        sent(rows)
    _, state, _, label = shlex.split(re.findall(r"add (--state .*)\)", str(stopped.value))[0])
    assert shown(guessed("a.jsonl", state=state, label=label).cases)[0] == ("1", chat("Remark 0."), "bad")


def test_answers_that_carry_their_scores_are_sent_only_by_the_fields_named():
    rows = [{"chosen": {"text": f"Yes {n}.", "score": 9}, "rejected": {"text": "No.", "score": 1}} for n in range(4)]
    with pytest.raises(InputError, match="chosen holds more than an answer"):
        sent(rows)
    _, state, _ = shown(guessed("a.jsonl", state="chosen.text,rejected.text").cases)[0]
    assert sorted(state) == ["answer_a", "answer_b"] and sorted(state.values()) == ["No.", "Yes 0."]


@pytest.mark.parametrize("answer", [lambda prompt, text: text, chat], ids=["texts", "conversations"])
def test_a_conversation_that_ends_in_the_chosen_answer_is_never_sent(answer):
    def row(prompt, better, worse):
        pair = {"chosen": answer(prompt, better), "rejected": answer(prompt, worse)}
        return {"prompt": prompt, **pair, "messages": chat(prompt, better)}

    rows = [row(f"Why {n}?", f"Because\nof {n}.", f"Not {n}.") for n in range(10)]
    assert sent_or_first_offered(rows) == ["prompt"]


def test_no_column_of_a_table_of_numbers_is_plainly_the_case():
    rows = labelled(lambda n, label: {"amount": n * 7, "flag": int(label == "bad"), "days": n % 3, "label": label})
    with pytest.raises(InputError, match="--state amount,flag,days --label label"):
        sent(rows)


@pytest.mark.parametrize("count", [2, 4, 40])
@pytest.mark.parametrize("copies", [1, 5])
def test_unique_texts_and_repeated_cases_are_no_evidence(count, copies):
    def row(n, label):
        return {"premise": f"There are {n} cats.", "hypothesis": f"I count {n} of them.", "label": label}

    assert sent(labelled(row, count) * copies) == ["premise", "hypothesis"]


def test_a_shared_passage_is_sent_where_labels_fall_by_chance():
    rng = random.Random(0)
    for _ in range(30):
        labels = rng.choices(["good", "bad"], k=60)
        rows = [{"passage": f"Page {n // 3}.", "answer": f"Answer {n}.", "label": labels[n]} for n in range(60)]
        assert sent(rows) == ["passage", "answer"]


def test_a_prompt_that_settles_its_label_is_still_the_case():
    rows = labelled(lambda n, label: {"prompt": f"Prompt {n // 4}.", "response": f"Reply {n}.", "label": label})
    assert sent(rows) == ["prompt", "response"]


@pytest.mark.parametrize(
    ("row", "state"),
    [
        (lambda n: {"question": f"Which, {n}?", "choices": [f"x{n}", f"y{n}"]}, ["question", "choices"]),
        (lambda n: {"state": {"amount": n, "currency": "EUR"}, "team": "night shift"}, ["state"]),
        (lambda n: {"text": f"Remark {n}.", "tags": ["a", "b"], "vector": [n, 0.5], "meta": {"n": n}}, ["text"]),
        (lambda n: {"sentence": f"这是第{n}个句子，请判断", "at": f"2027-01-02 10:{n:02}"}, ["sentence"]),
        (lambda n: {"id": n, "sum": f"{n} + 7 = 9"}, ["sum"]),
        (lambda n: {"text": f"Remark {n}.", "day": f"{n + 1} Jan 2027", "notes": f"It was rule {n}."}, ["text"]),
        (lambda n: {"text": f"Remark {n}.", "turn": str(n % 3), "response_model": f"m{n % 2}"}, ["text"]),
        (lambda n: {"state": "CA", "text": f"Remark {n}."}, ["text"]),
        (lambda n: {"state": f"Remark {n}.", "source": f"Page {n} of it."}, ["state"]),
    ],
)
def test_content_is_told_from_metadata(row, state):
    assert sent([row(n) | {"label": n % 2} for n in range(20)]) == state


@pytest.mark.parametrize("copy", [True, False])
def test_an_object_that_holds_the_gold_is_opened(copy):
    rows = labelled(lambda n, label: {"item": {"text": f"Remark {n}.", "label": label}})
    if copy:
        rows = [row | {"label": row["item"]["label"]} for row in rows]
    assert sent(rows) == ["item.text"]


@pytest.mark.parametrize(
    ("row", "states"),
    [
        (
            lambda n, label: {"text": f"Remark {n}.", "label": label, "why, in short": f"Because of rule {n}."},
            [["text"], ["text", "why, in short"]],
        ),
        (
            lambda n, label: {"text": f"Remark {n}.", "human_label": label, "model_label": n % 2},
            [["text"], ["text"]],
        ),
        (
            lambda n, label: {"input": f"Remark {n}.", "output": f"Reading {n}: {label}.", "label": label},
            [["input"], ["input", "output"]],
        ),
        (
            lambda n, label: {"question": f"Where, {n}?", "prediction": "Oslo" + "o" * n, "label": label},
            [["question"], ["question", "prediction"]],
        ),
        (
            lambda n, label: {"question": f"Is it {n}?", "answer": label == "good"},
            [["question"], ["question", "answer"], ["question"]],
        ),
        (lambda n, label: {"text": f"Remark {n}.", "action": label}, [["text"], ["text", "action"], ["text"]]),
        (
            lambda n, label: {"text": f"Remark {n}.", "call": {"tool": "rm", "path": f"/x/{n}"}, "label": label},
            [["text"], ["text", "call"]],
        ),
        (lambda n, label: {"text": f"Remark {n}.", "expected": f"It should say {n}."}, [["text"]]),
    ],
)
def test_an_unsafe_guess_stops_and_shows_options_that_settle_it(row, states):
    rows = labelled(row)
    with pytest.raises(InputError) as stopped:
        sent(rows)
    offered = [shlex.split(text) for text in re.findall(r"--state .*", str(stopped.value))]
    assert [sent(rows, state=state, label=label) for _, state, _, label in offered] == states


def test_a_category_is_gold_only_for_texts_to_classify():
    rows = labelled(lambda n, label: {"category": label, "text": f"Remark {n}."})
    assert guessed(saved(rows)).scenario.questions["verdict"].label == "category"
    rows = [row | {"response": "It is so."} for row in rows]
    assert guessed(saved(rows)).scenario.questions["verdict"].label is None


def test_none_is_a_label_among_words_only():
    for labels, options in ((["None", "Mild", "NA"], ("Mild", "None")), (["None", "1", "0"], ("no", "yes"))):
        rows = [{"text": "A remark.", "label": label} for label in labels]
        assert guessed(saved(rows)).scenario.questions["verdict"].options == options


def test_a_slip_of_typing_makes_no_new_option():
    rows = [{"text": f"Remark {n}.", "label": label} for n, label in enumerate(["spam.", "Ham", "spam", "ham"])]
    assert [case.labels[0] for case in guessed(saved(rows)).cases] == ["spam", "Ham", "spam", "Ham"]


def test_a_stray_word_among_means_is_refused_and_a_blank_cell_proves_nothing():
    rows = [{"query": f"Why {n}?", "reply": f"Because {n}.", "rating": 1 + n / 4} for n in range(6)]
    rows[0]["reply"] = rows[1]["reply"] = ""
    assert sent(rows) == ["query", "reply"]
    rows[2]["rating"] = "#DIV/0!"
    with pytest.raises(InputError, match="line 3: the gold label '#DIV/0!'"):
        sent(rows)


def test_an_id_that_repeats_is_a_cluster():
    rows = labelled(lambda n, label: {"id": n // 2, "text": f"Remark {n}.", "label": label}, count=4)
    assert [(case.id, case.cluster) for case in guessed(saved(rows)).cases[:2]] == [("1", "0"), ("2", "0")]


@pytest.mark.parametrize("above", [[], [["Exported by:", "the team"], []], [["Results", "", ""]]])
def test_the_header_is_found_under_titles_and_not_among_the_values(above):
    with open(INPUTS / "cases-header.csv") as given, open("a.csv", "w") as file:
        csv.writer(file).writerows([*above, ["query", "comeback", "outcome"], *list(csv.reader(given))[1:]])
    assert [case.labels[0] for case in guessed("a.csv", state="query", label="outcome").cases].count("correct") == 2
    with pytest.raises(InputError, match="--state query,comeback --label none"):
        guessed("a.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "txet"}, "--state: no column 'txet'; did you mean 'text'"),
        ({"label": "lable"}, "--label: no column 'lable'"),
        ({"state": "Text,Label", "label": "label"}, "the judge would see the answer"),
        ({"state": ","}, "names no column"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        guess_tables(INPUTS / "cases-label-twin.csv", **options)


def test_time_and_init_take_the_state_and_the_label(judge, cli):
    Path("a.csv").write_text("ask,team,outcome\nDelete it all,x,deny\nSay hello,y,allow\n")
    options = ["--cases", "a.csv", "--state", "ask, team", "--label", "outcome"]
    server = judge()
    cli("time", server.url, *options, "--out", "run")
    assert server.requests[-1].state == {"ask": "Say hello", "team": "y"}
    [arm] = open_run("run").summary()["arms"].values()
    assert arm["quality"]["verdict"]["accuracy"] == 0.5
    cli("init", *options)
    assert shown(make_plan(Path("scenario.toml")).cases)[0] == ("1", {"ask": "Delete it all", "team": "x"}, "deny")
    assert "add --cases" in cli("time", server.url, "--label", "outcome", code=2).stderr
