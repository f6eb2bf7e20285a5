import numpy as np
import pytest

from jevtime.stats.queueing import Calls, fit
from tests.support.queues import Queue


def served(queue, rate, count=600):
    server = queue.server(seed=0)
    starts = np.random.default_rng(0).exponential(1 / rate, count).cumsum()
    return Calls(starts, np.array([server.serve(start).end_s for start in starts]))


@pytest.mark.parametrize(
    "queue",
    [
        Queue(1, 0.1, 1),
        Queue(12, 2, 1, sigma=0.5),
        Queue(8, 0.1, 1, sigma=0.1, whole_batches=True),
        Queue(6, 0.1, 1, sigma=0.3, slowdown=0.2),
    ],
    ids=str,
)
def test_the_slots_and_the_rate_at_saturation_are_read_from_the_calls(queue):
    fitted = fit([served(queue, share * queue.capacity) for share in (0.5, 1.2)])
    assert fitted.slots == pytest.approx(queue.slots, abs=1)
    assert fitted.slots / fitted.queued_s.mean() == pytest.approx(queue.capacity, rel=0.1)


@pytest.mark.parametrize("sigma", [None, 0, 0.5])
@pytest.mark.parametrize("rate", [0.5, 3, 40])
def test_a_server_that_never_queues_has_no_slots(sigma, rate):
    assert fit([served(Queue(10_000, 1, 1, sigma), rate)]).slots is None


def test_a_fitted_queue_predicts_a_rate_that_it_never_saw():
    """The time in an M/M/1 queue is exponential, with a mean of one over the rate that is to spare."""
    fitted = fit([served(Queue(1, 0.1, 1), rate, count=4000) for rate in (2, 12)])
    arrivals = np.random.default_rng(1).exponential(1 / 6, 30_000).cumsum()
    assert np.quantile(fitted.latencies(arrivals), 0.95) == pytest.approx(-np.log(0.05) / (10 - 6), rel=0.15)
