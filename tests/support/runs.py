"""Runs for the page's tests. They are fixtures, not measurements."""

import msgspec
import numpy as np

from jevtime import Run
from jevtime.log.folder import hash_cases, write_checksums, write_run
from jevtime.log.writer import LogWriter
from jevtime.model.records import Span
from tests.support.fixtures import GOLD, MACHINE, attempt, build_run

LONG_NAMES = [
    f"llama-3.3-{size}-instruct-turbo-{precision}-{region}"
    for size in ("70b", "8b", "405b")
    for precision in ("fp8", "bf16")
    for region in ("us-east", "eu-west")
]


def answered(arm, median_ms, cases=60, **fields):
    """Every seventh answer is wrong."""
    times = np.random.default_rng(round(median_ms)).lognormal(np.log(median_ms), 0.2, cases).tolist()
    return [attempt(arm, n, times[n], GOLD[n + (n % 7 == 0)], cost=0.01 / median_ms, **fields) for n in range(cases)]


def priced_run(folder, names, scale=1):
    rows = [row for number, name in enumerate(names) for row in answered(name, scale * (100 + 40 * number), cases=24)]
    return build_run(folder, rows, GOLD[:24])


def troubled_run(folder):
    """An arm with eight timeouts, one with three invalid replies, a sound one, and one that only answers 500."""
    hangs = answered("hangs", 17)
    hangs[10:18] = [attempt("hangs", n, 1000, None, outcome="failed", reason="timeout") for n in range(10, 18)]
    rambles = answered("rambles", 900)
    rambles[:3] = [attempt("rambles", n, 3000 + n, None, reply="Well,") for n in range(3)]
    broken = [attempt("broken", n, 2, None, outcome="error", reason="http_500", reply="oops") for n in range(60)]
    rows = [*broken, *rambles, *answered("sound", 120), *hangs]
    turns = [Span("turn", arm, 0, 60 * 10**9) for arm in ("broken", "rambles", "sound", "hangs")]
    return build_run(folder, rows, GOLD[:60], others=turns)


def stored(folder, simulated):
    """A run in virtual time, as a folder."""
    cases = simulated.plan.cases
    manifest = msgspec.structs.replace(simulated.arms.run.manifest, machine=MACHINE, cases_sha256=hash_cases(cases))
    folder.mkdir()
    write_run(folder, manifest, cases)
    log = LogWriter(folder)
    log.write(0, *simulated.records)
    log.close()
    write_checksums(folder)
    return Run(folder)
