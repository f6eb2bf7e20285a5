from pathlib import Path

import pytest

from jevtime.report import engine

LIBRARY = "".join(f"var v{number};" for number in range(5000))


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda kept: kept[:-1], lambda kept: kept[:1000], lambda kept: kept[:500] + bytes(9) + kept[509:]],
    ids=["empty", "one byte short", "cut", "overwritten"],
)
def test_a_damaged_chart_library_in_the_cache_is_rebuilt(monkeypatch, damage):
    bundled = []
    monkeypatch.setattr(engine, "user_cache_path", Path)
    monkeypatch.setattr(engine, "_ask", lambda *_: bundled.append(1) or LIBRARY)
    in_a_new_process = engine.chart_library.__wrapped__
    assert in_a_new_process() == in_a_new_process() == LIBRARY and len(bundled) == 1
    [kept] = Path("jevtime").iterdir()
    kept.write_bytes(damage(kept.read_bytes()))
    assert in_a_new_process() == in_a_new_process() == LIBRARY and len(bundled) == 2
