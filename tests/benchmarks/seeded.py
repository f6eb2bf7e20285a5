"""Seeded trials in virtual time, on all cores."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

from tests.support.latencies import DATA, REAL

TRIALS = int(os.environ.get("TRIALS", 500))
FIRST_SEED = int(os.environ.get("SEED", 0))
REAL_LOGS = REAL if DATA.is_dir() else ()


def on_all_cores(*parts):
    """Each part takes a function, which calls a trial with each seed and the options given."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a process for each core is quicker than threads within each
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def each_seed(trial, **options):
            return list(pool.map(partial(trial, **options), range(FIRST_SEED, FIRST_SEED + TRIALS), chunksize=10))

        for part in parts:
            part(each_seed)


def percent(flags):
    return f"{np.mean(flags):.1%}" if len(flags) else "-"
