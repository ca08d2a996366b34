import numpy as np
import pytest
from scipy import signal, stats

from sbcflow.stats.order import as_chains


@pytest.mark.parametrize("count", [1, 2, 4, 10, 32])
@pytest.mark.parametrize("memory", [0.9, 0.99])
def test_chains_that_take_turns_are_recovered(rng, count, memory):
    noise = rng.normal(size=(count, 1024 // count, 2))
    noise[:, 1:] *= np.sqrt(1 - memory**2)
    chains = signal.lfilter([1], [1, -memory], noise, axis=1)
    np.testing.assert_array_equal(as_chains(chains.swapaxes(0, 1).reshape(-1, 2)), chains)


@pytest.mark.parametrize("shape", [(100, 1), (1000, 1), (1000, 50)])
def test_independent_draws_are_no_chains(rng, shape):
    assert all(as_chains(rng.normal(size=shape)) is None for _ in range(30))


@pytest.mark.parametrize("size", [1, 3, 10])
def test_quasi_random_draws_are_no_chains(rng, size):
    assert as_chains(stats.norm.ppf(stats.qmc.Sobol(size, rng=rng).random(1024))) is None
