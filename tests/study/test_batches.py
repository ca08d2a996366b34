import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbcflow.study.batches import auto_size, cover, split

batches = st.tuples(st.integers(0, 30), st.integers(1, 15)).map(lambda s: range(s[0], sum(s)))


@given(batches, st.lists(batches), st.integers(1, 9))
def test_batches_cover_each_simulation_once_and_are_found_again_when_done(sims, finished, size):
    planned = [
        batch
        for part, done in cover(sims, finished)
        for batch in ([part] if done else split(part, size))
    ]
    assert [sim for batch in planned for sim in batch] == list(sims)
    assert list(cover(sims, finished + planned)) == [(batch, True) for batch in planned]


@pytest.mark.parametrize(
    ("simulations", "slots", "cost", "jobs"),
    [
        (10, 2, 15, 2),
        (10_000, 2, 1, 6),
        (1_000_000, 2, 1, 500),
        (1_000_000, 2, 15, 500),
        (1000, 500, 1, 50),
        (64, 64, 15, 32),
    ],
)
def test_auto_size_keeps_the_cores_busy_with_jobs_worth_starting(simulations, slots, cost, jobs):
    assert len(split(range(simulations), auto_size(simulations, slots, cost))) == jobs
