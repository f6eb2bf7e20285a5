"""`make bench`. Run it on an otherwise idle machine. Everything goes to servers that it starts on this machine."""

import os
import sys
from importlib import import_module
from tempfile import TemporaryDirectory

PARTS = [
    "timing",
    "streams",
    "loss",
    "throughput",
    "gate",
    "choice",
    "conclusions",
    "real_conclusions",
    "search",
    "race",
    "own_code",
    "resources",
    "latency_model",
    "commands",
]

for part in sys.argv[1:] or PARTS:
    module = import_module(f"tests.benchmarks.{part}")
    print(f"\n## {part}", flush=True)
    with TemporaryDirectory() as scratch:
        home = os.getcwd()
        os.chdir(scratch)
        module.main()
        os.chdir(home)
