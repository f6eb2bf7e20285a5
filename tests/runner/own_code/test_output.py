"""What a user's code prints."""

import io
import re

from jevtime.runner.coordinator.server_log import ServerLog
from tests.support.own_code import MINE, timed, write_judge

GAP = "[jevtime left out some lines here]"


def log_of(run):
    return (run.path / "servers/1-mine.log").read_text()


def test_a_call_s_prints_are_all_kept_and_take_few_writes():
    write_judge("""
        import psutil
        def judge(state):
            before = psutil.Process().io_counters().write_count
            for number in range(2000):
                print(state, number)
            return "allow" if psutil.Process().io_counters().write_count - before < 100 else "deny"
    """)
    run = timed(MINE, "ab", warmup=0)
    assert run.summary()["arms"]["mine"]["quality"]["verdict"]["accuracy"] == 1
    assert log_of(run).splitlines() == [f"{state} {number}" for state in "ab" for number in range(2000)]


def test_of_a_flood_the_first_and_last_lines_are_kept_whole(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "hunter2-" * 10)
    write_judge("""
        print("loaded")
        time.sleep(0.6)
        def judge(state):
            print(f"key {os.environ['VENDOR_API_KEY']}\\n" * 50_000 + "the end of", state)
            return "allow"
    """)
    log = log_of(timed(MINE, warmup=0))
    assert log.startswith("loaded\n") and log.endswith("the end of f\n") and len(log) < 3 * 2**20
    assert set(re.sub(r"the end of .\n", "", log).splitlines()) == {"loaded", "key [masked]", GAP}


def test_a_log_that_grows_slowly_loses_its_middle(tmp_path):
    log = ServerLog(tmp_path / "log", censor=str)
    for number in range(40):
        log.read_from(io.BufferedReader(io.BytesIO(f"{number} {'.' * 1000}\n".encode() * 200)))
        log.write(is_last=False)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (tmp_path / "log").stat().st_size <= 3 * 2**20 and lines.count(GAP) == 1
    assert lines[0].startswith("0 .") and lines[-1].startswith("39 .")
    assert all(re.fullmatch(r"\d+ \.{1000}", line) for line in lines if line != GAP)


def test_what_a_call_printed_before_it_hung_is_kept():
    write_judge("judge = lambda state: (print('waiting'), time.sleep(600)) if state == 'b' else 'allow'")
    assert log_of(timed(MINE, "ab", timeout=0.5)).startswith("waiting\n")
