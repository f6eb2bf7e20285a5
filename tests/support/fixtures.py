"""Runs built from given rows. They are fixtures, not measurements."""

import msgspec
import numpy as np

from jevtime import Run
from jevtime.cases.builtin import QUESTIONS
from jevtime.log.folder import hash_cases, write_checksums, write_run
from jevtime.log.writer import LogWriter
from jevtime.model.case import Case
from jevtime.model.question import Answer
from jevtime.model.records import Attempt, Event, Manifest, Segment, Span
from jevtime.model.run import RunBuilder
from jevtime.model.scenario import Scenario
from tests.support.arms import arm_of

CREATED = "2027-01-02T00:00:00+00:00"
MACHINE = {"processor": "fixture", "cores": 2, "memory_gib": 1, "system": "fixture"}


def attempt(arm, case, ms=10.0, said="allow", probabilities=None, **fields):
    """`said=None` is a truncated reply."""
    answers = () if said is None else (Answer(said, probabilities),)
    defaults = {"outcome": "compliant" if said else "invalid", "reason": "" if said else "truncated", "decision": case}
    fields = defaults | {"answers": answers, "start_ns": case * 10**9} | fields
    return Attempt(arm=arm, case=case, interval_ns=round(ms * 1e6), **fields)


def _manifest_and_cases(attempts, gold=None, clusters=None, questions=QUESTIONS, columns=None, **arm_keys):
    count = len(gold) if gold else max(each.case for each in attempts) + 1
    cases = [
        Case(
            f"c{number}",
            msgspec.Raw(b'"state %d"' % number),
            (gold[number] if gold else None,) * len(questions),
            None if clusters is None else str(clusters[number]),
            msgspec.Raw(msgspec.json.encode(columns[number] if columns else {})),
        )
        for number in range(count)
    ]
    arms = list(dict.fromkeys(each.arm for each in attempts))
    scenario = Scenario(
        {arm: arm_of("chat", "http://127.0.0.1:1", max_tokens=640, **arm_keys) for arm in arms}, questions
    )
    return Manifest(
        created=CREATED, scenario=scenario, arms=arms, cases_sha256=hash_cases(cases), machine=MACHINE
    ), cases


def build_run(folder, attempts, gold=None, clusters=None, others=(), finished=True, checksums=True, **options):
    folder.mkdir(parents=True)
    write_run(folder, *_manifest_and_cases(attempts, gold, clusters, **options))
    log = LogWriter(folder)
    log.write(0, Segment(0, "fixture", CREATED, "kernel"), *attempts, *others, *[Event("finished")] * finished)
    log.close()
    if checksums:
        write_checksums(folder)
    return Run(folder)


def run_in_memory(attempts, gold=None, **options):
    manifest, cases = _manifest_and_cases(attempts, gold, **options)
    builder = RunBuilder(cases, manifest.scenario.questions)
    builder.add(0, [Segment(0, "fixture", CREATED, "kernel"), *attempts, Event("finished")])
    return builder.build_run(manifest)


LABELS = ("allow", "hold", "deny")
GOLD = [LABELS[case % 3] for case in range(100)]


def steady_run(folder, scale=1.0, missing=0, arm="a.1", others=(), **fields):
    ms = np.random.default_rng(len(folder.name)).lognormal(np.log(100 * scale), 0.1, 100).tolist()
    rows = [
        attempt(arm, case, ms[case], None if case * 37 % 100 < missing else GOLD[case], **fields) for case in range(100)
    ]
    return build_run(folder, rows, GOLD, others=[Span("turn", arm, 0, round(sum(ms) * 1e6)), *others])
