"""How often the 95% intervals cover the truth, in seeded simulation."""

from pathlib import Path

from tests.benchmarks.harness import row
from tests.support.simulation import rates

TRIALS = 1000


def main():
    row("clusters", "true ratio", "median_ratio covers", "compare: median covers", "p95 covers", "called different")
    for clusters, shift in ((300, 1.0), (300, 1.2), (30, 1.0), (10, 1.0)):
        row(clusters, shift, *(f"{rate:.1%}" for rate in rates(Path.cwd(), TRIALS, shift, clusters)))
