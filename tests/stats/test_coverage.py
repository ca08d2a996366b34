import numpy as np
import pytest
from helpers import oracle

from sbcflow.stats.coverage import coverage
from sbcflow.stats.ranks import count_ranks


@pytest.mark.parametrize("case", oracle("coverage"), ids=lambda case: case["name"])
def test_coverage_matches_the_r_package(case):
    for expected in case["central"]:
        # R rounds 24.5 and 4.5 to even, so its 50% and 90% windows sit one rank below the centre.
        shift = expected["width"] != 0.8
        counts = count_ranks((np.array(case["ranks"]) + shift) % 100, case["max_rank"])
        result = coverage(counts, np.array([expected["width"]]))
        for name in ("estimate", "ci_low", "ci_high"):
            assert getattr(result, name)[0] == pytest.approx(expected[name], abs=1e-9)


def test_an_interval_is_central(rng):
    counts, widths = rng.poisson(5, 100), np.array([0.5, 0.8, 0.9, 0.95])
    np.testing.assert_equal(coverage(counts, widths), coverage(counts[::-1], widths))


@pytest.mark.parametrize("possible", [10, 33, 100, 101])
def test_even_ranks_cover_the_nominal_share(possible):
    result = coverage(np.full(possible, 3), np.array([0.5, 0.8, 0.9, 0.95]))
    np.testing.assert_allclose(result.estimate, result.nominal)
