"""The page's list of slow attempts and of those with no verdict, each with its case and the judge's words."""

from collections.abc import Iterator, Sequence

import msgspec
from markupsafe import escape
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.explain.notable import Notable
from jevtime.analysis.summary import Summary
from jevtime.dialects.own_words import OwnWords, said_in
from jevtime.model.records import LONGEST_REPLY, Attempt
from jevtime.model.run import RunData
from jevtime.report import words
from jevtime.report.text.why.failures import reason_words

TEXT_BYTES = 400_000  # of the page, for all cases and replies together
_SHORTEST_CUT = 80  # characters
_LONGEST_ENVELOPE = 2000
_LONGEST_NAME = 100


class Text(Struct, frozen=True):
    title: str
    body: str
    whole_in: str  # where the run has all of it
    is_envelope: bool = False  # the reply as it came, where the words in it are shown too


class Entry(Struct, frozen=True):
    number: int  # its place among the notable attempts, by which charts link to it
    case_id: str
    opening: str  # of the case
    took: str
    fault: str  # empty where it gave a verdict
    when: str
    size: str
    facts: list[tuple[str, str]]
    texts: list[Text]


class ArmCases(Struct, frozen=True):
    arm: str
    tally: str
    entries: list[Entry]


def case_list(run: RunData, summary: Summary, notable: Sequence[Notable], records: Sequence[Attempt]) -> list[ArmCases]:
    entries = [
        _entry(run, summary.arms[each.arm], number, each, record)
        for number, (each, record) in enumerate(zip(notable, records, strict=True))
    ]
    longest = _longest_that_fits([text for entry in entries for text in entry.texts])
    by_arm: dict[str, list[Entry]] = {}
    for each, entry in zip(notable, entries, strict=True):
        by_arm.setdefault(each.arm, []).append(replace(entry, texts=[_cut(text, longest) for text in entry.texts]))
    return [ArmCases(arm=arm, tally=_tally(summary.arms[arm], own), entries=own) for arm, own in by_arm.items()]


def _tally(arm: ArmSummary, entries: list[Entry]) -> str:
    sent = sum(arm.attempts.values()) - arm.attempts["cancelled"]
    faults = sent - arm.attempts["compliant"]
    shown = f"{len(entries):,} of {words.counted(sent, 'request')}, up to {entries[0].took}."
    return f"{shown} In all, {faults:,} gave no verdict." if faults else shown


def _entry(run: RunData, arm: ArmSummary, number: int, notable: Notable, record: Attempt) -> Entry:
    case = run.cases[notable.case]
    said = said_in(run.manifest.scenario, record)
    has_state = bytes(case.state) != b"null"
    texts = list(_reply_texts(record, said))
    state = _readable(case.state) if has_state else ""
    if has_state:
        texts.append(Text("The case", state, whole_in=f"line {notable.case + 1:,} of cases.jsonl"))
    level = arm.level(notable.level)
    facts = {
        "time": _against_median(notable, arm),
        "size": f"{notable.state_bytes:,} bytes; the median is {notable.usual_state_bytes:,.0f}" * has_state,
        "load": (level.throughput.load or "") if level else "",
        **_verdict_facts(run, record),
        "stop reason": said.stop,
        **_token_facts(record, arm),
        **_timing_facts(record),
    }
    return Entry(
        number=number,
        case_id=case.id[:_LONGEST_NAME],
        opening=" ".join(state[:_LONGEST_NAME].split()),
        took="no time" if notable.ms is None else f"{words.ms(notable.ms)} ms",
        fault=reason_words(notable.reason),
        when="" if notable.seconds is None else f"at {words.seconds(notable.seconds)} s",
        size=f"{notable.state_bytes:,} bytes" * has_state,
        facts=[(name, value[:_LONGEST_NAME]) for name, value in facts.items() if value],
        texts=texts,
    )


def _against_median(notable: Notable, arm: ArmSummary) -> str:
    usual = (arm.level(notable.level) or arm).latency_ms["compliant"].median
    return f"{words.times(notable.ms / usual)}x the median of {words.ms(usual)} ms" if notable.ms and usual else ""


def _verdict_facts(run: RunData, record: Attempt) -> dict[str, str]:
    return {
        "verdict": ", ".join(_as_named(run, [answer.label for answer in record.answers])),
        "gold": ", ".join(_as_named(run, run.cases[record.case].labels)),
        "judge": record.judge,
        "try": str(record.try_number + 1) if record.try_number else "",
        "then": "" if record.last else "the decision went on",
        "request id": record.request_id,
    }


def _as_named(run: RunData, labels: Sequence[str | None]) -> Iterator[str]:
    """A score's levels are stored by their position."""
    for question, label in zip(run.manifest.scenario.questions.values(), labels, strict=False):
        if label is not None:
            yield dict(zip(question.options, question.names, strict=True)).get(label, label)


def _token_facts(record: Attempt, arm: ArmSummary) -> dict[str, str]:
    counts = {
        "input tokens": (record.input_tokens, arm.tokens.mean_input),
        "output tokens": (record.output_tokens, arm.tokens.mean_output),
    }
    return {name: f"{count:,}; the mean is {mean:,.0f}" for name, (count, mean) in counts.items() if count and mean}


def _timing_facts(record: Attempt) -> dict[str, str]:
    spent_ns = {
        "earlier steps": record.earlier_ns,
        "connecting": (record.dns_ns or 0) + (record.connect_ns or 0) + (record.tls_ns or 0),
        "first token": record.first_token_ns,
        "download": record.download_ns,
        "server's own time": (record.server_ms or 0) * 1e6,
        "may be less by": record.slack_ns,
    }
    return {name: f"{words.ms(ns / 1e6)} ms" for name, ns in spent_ns.items() if ns}


def _reply_texts(record: Attempt, said: OwnWords) -> Iterator[Text]:
    if record.reply is None and record.outcome != "failed":
        yield Text("The reply", "The run did not keep this one.", whole_in="")
    if not record.reply:
        return
    kept = " (the start, which is all that the run kept)" * (len(record.reply) >= LONGEST_REPLY)
    if said.aside:
        yield Text(f"Its reasoning or refusal{kept}", said.aside, whole_in="the log")
    if said.answer:
        yield Text(f"What the judge said{kept}", said.answer, whole_in="the log")
    if said.answer or said.aside:
        yield Text("The reply as it came", record.reply, whole_in="the log", is_envelope=True)
    else:
        title = "What happened" if record.outcome == "failed" else f"The reply{kept}"
        yield Text(title, record.reply, whole_in="the log")


def _readable(state: msgspec.Raw) -> str:
    """Text as it is, and each field of an object under its name."""
    value = msgspec.json.decode(state)
    if isinstance(value, dict):
        return "\n\n".join(f"{name}: {_as_text(item)}" for name, item in value.items())
    return _as_text(value)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()


def _cut(text: Text, longest: int) -> Text:
    """It keeps both ends, since a verdict or a traceback's cause comes last."""
    longest = min(longest, _LONGEST_ENVELOPE) if text.is_envelope else longest
    body = text.body
    if len(body) > longest:
        end = longest // 2
        gap = f"\n[… {len(body) - 2 * end:,} characters left out; see {text.whole_in} …]\n"
        body = body[:end] + gap + body[-end:]
    return replace(text, body=body.replace("\r\n", "\n").replace("\t", "    "))


def _longest_that_fits(texts: list[Text]) -> int:
    """In characters. Only texts longer than this are cut, and none where all fit."""
    longest = _SHORTEST_CUT
    while any(len(text.body) > longest for text in texts):
        longer = longest * 5 // 4
        if sum(len(escape(words.printable(_cut(text, longer).body)).encode()) for text in texts) > TEXT_BYTES:
            break
        longest = longer
    return longest
