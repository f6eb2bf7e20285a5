import asyncio
from random import Random
from time import perf_counter

from jevtime.judges.alarm import Alarm


def test_no_sleeper_wakes_early_or_waits_behind_a_later_or_cancelled_one():
    alarm, rng = Alarm(), Random(0)

    async def lateness_s(moment_s):
        await alarm.sleep_until(moment_s)
        return perf_counter() - moment_s

    async def sleep_together():
        endless = asyncio.create_task(alarm.sleep_until(1e300))
        cancelled = asyncio.create_task(alarm.sleep_until(perf_counter() + 0.02))
        await asyncio.sleep(0.005)
        cancelled.cancel()
        moments = [perf_counter() + rng.uniform(0, 0.05) for _ in range(200)]
        late = await asyncio.wait_for(asyncio.gather(*map(lateness_s, moments * 2)), timeout=30)
        assert not endless.done()
        return late

    assert min(asyncio.run(sleep_together())) >= 0
