"""The libraries' own algorithms, the methods on their densities, and the model check's chain."""

import numpy as np
import pytest
from embedding import fit, model_of
from scipy import stats

from sbcflow.core.errors import NoDensityAtTruth

pytestmark = [pytest.mark.slow, pytest.mark.apart]

# Each mean has the posterior N(y / 2, 1 / 2).
MEANS = {
    "pymc": 'pm.Normal("y", pm.Normal("mu", shape=2), observed=data["y"])',
    "numpyro": 'sample("y", dist.Normal(sample("mu", dist.Normal().expand([2]))), obs=data["y"])',
}
FIRST, SECOND = {"y": np.array([1.0, -3.0])}, {"y": np.array([-2.0, 0.5])}


def assert_near_the_posterior(draws, data, name):
    """The limits tell this posterior from the prior, and from that of the other dataset."""
    assert draws.names == ("mu[1]", "mu[2]")
    assert draws.rows.mean(axis=0) == pytest.approx(data["y"] / 2, abs=0.25), name
    assert draws.rows.std(axis=0) == pytest.approx(0.5**0.5, abs=0.15), name


@pytest.mark.parametrize("library", MEANS)
def test_each_method_follows_the_dataset_and_remembers_no_other(tmp_path, library):
    model = model_of(tmp_path, library, MEANS[library], FIRST)
    for name in ("nuts", "meanfield", "fullrank", "laplace", "pathfinder"):
        # By default PyMC's Laplace has only BFGS's estimate of the Hessian, which is wrong here.
        exact = {"optimize_method": "trust-exact"} if (library, name) == ("pymc", "laplace") else {}
        first, second, again = (fit(model, y, name, **exact) for y in (FIRST, SECOND, FIRST))
        assert_near_the_posterior(first, FIRST, name)
        assert_near_the_posterior(second, SECOND, name)
        assert np.array_equal(first.values, again.values), name
        assert not np.array_equal(first.values, fit(model, FIRST, name, 2, **exact).values), name

    for name in ("ehmc", "svgd", "renyi", "flow"):
        assert_near_the_posterior(fit(model, SECOND, name), SECOND, name)
    optima = fit(model, SECOND, "ensemble").rows
    assert optima.mean(axis=0) == pytest.approx(SECOND["y"] / 2, abs=0.01)
    nested = fit(model, SECOND, "nested")
    assert_near_the_posterior(nested, SECOND, "nested")
    evidence, found = stats.norm.logpdf(SECOND["y"], 0, 2**0.5).sum(), nested.diagnostics
    assert found["log_integral"] == pytest.approx(evidence, abs=4 * found["log_evidence_sd"])


def test_pymcs_laplace_is_that_of_fit_laplace(tmp_path):
    from pymc_extras import fit_laplace

    body = 'pm.Normal("y", pm.Normal("mu"), pm.LogNormal("sigma"), observed=data["y"])'
    model = model_of(tmp_path, "pymc", body)
    draws = fit(model, model.given_data, "laplace", draws=100_000).rows
    points = np.column_stack([draws[:, 0], np.log(draws[:, 1])])
    theirs = fit_laplace(model=model.base.compiled.model, progressbar=False, draws=2)["fit"]
    theirs = theirs.to_dataset().sel(rows=["mu", "sigma_log__"], columns=["mu", "sigma_log__"])
    assert points.mean(axis=0) == pytest.approx(theirs["mean_vector"].values, abs=0.005)
    assert np.cov(points.T) == pytest.approx(theirs["covariance_matrix"].values, abs=0.003)


def test_the_chain_gives_uniform_ranks_in_a_funnel_and_on_a_simplex(tmp_path):
    body = """
        tau, p = sample("tau", dist.HalfCauchy(5)), sample("p", dist.Dirichlet(jnp.ones(3)))
        theta = sample("theta", dist.Normal(0, tau).expand([6]))
        sample("y", dist.Normal(theta + p[0], 10), obs=data["y"])
    """
    model, rng, ranks = model_of(tmp_path, "numpyro", body), np.random.default_rng(1), []
    for seed in range(300):
        truth = model.derivation.draw_parameters(rng, data := model.given_data)
        bound = model.bind(data | model.derivation.replicate(rng, truth, data), tmp_path)
        place = int(rng.integers(10))
        rows = bound.chain_through(truth, (place, 9 - place), {}, seed).rows[:, :5]
        ties = (rows == rows[place]).sum(axis=0)
        ranks.append((rows < rows[place]).sum(axis=0) + rng.integers(ties))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=10)).pvalue > 0.001 / 5

    for wrong in ({"tau": -1.0}, {"p": np.array([0.5, 0.4, 0.3])}):
        with pytest.raises(NoDensityAtTruth, match="outside the range of its prior"):
            bound.chain_through(truth | wrong, (1, 1), {}, 0)
