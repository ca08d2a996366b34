"""The bundled examples on their observed data, with CmdStan."""

import json
import shutil
from contextlib import chdir

import numpy as np
import pytest
from helpers import ROOT, STAN
from scipy import special, stats

from sbcflow.config.read import read_config
from sbcflow.core.errors import UserError
from sbcflow.core.values.files import read_values
from sbcflow.fit.derived import Derived
from sbcflow.interface.observed import Observed

pytestmark = pytest.mark.slow


def bundled(project, name, **block):
    for folder in ("stan", "scripts", "data"):
        shutil.copytree(ROOT / folder, project.folder / folder)
    project.config = read_config(ROOT / "config" / f"{name}.yaml") | {"name": "study"}
    project.config["grid"] = [project.config["grid"][0] | {"simulations": 1} | block]
    return project


def test_the_centered_schools_diverge_at_small_tau_and_the_noncentered_hardly(project):
    bundled(project, "eight_schools", algorithms="nuts")
    project.config["algorithms"]["nuts"]["adapt_delta"] = 0.9
    observed = Observed(project.run().results)
    centered, noncentered = observed.summary.itertuples()
    assert "Divergences" in centered.failed_checks
    # Betancourt (2017) had 25 and none.
    assert noncentered.divergences <= 4 < centered.divergences
    assert centered.reference == "long NUTS on eight_schools_noncentered"
    assert noncentered.wasserstein < 2 * noncentered.wasserstein_noise

    tree = observed.fit("eight_schools_centered", "nuts").tree
    tau, diverging = tree.posterior["tau"].values, tree.sample_stats["diverging"].values
    assert np.median(tau[diverging]) < np.quantile(tau, 0.25)
    page = (project.results / "observed/eight_schools_centered/nuts/index.html").read_text()
    assert "try the non-centered form" in page


def pooled_evidence(data, rows):
    """The log marginal likelihood: normal given sigma, which is summed out on a grid."""
    design = np.column_stack([np.ones(data["N"]), data["upstairs"]])[rows]
    residual, sigma = data["y"][rows] - 1, np.linspace(0.4, 1.6, 600)
    eigenvalues, vectors = np.linalg.eigh(design.T @ design)
    projected, variance = vectors.T @ design.T @ residual, sigma[:, None] ** 2
    squares = residual @ residual - (projected**2 / (eigenvalues + variance)).sum(axis=1)
    determinant = np.log1p(eigenvalues / variance).sum(axis=1)
    normal = -len(residual) * np.log(2 * np.pi * sigma**2) - determinant - squares / sigma**2
    return special.logsumexp(normal / 2 + stats.lognorm(0.3, scale=np.exp(-0.5)).logpdf(sigma))


def test_loo_prefers_varying_intercepts_and_agrees_with_refitting(project):
    bundled(project, "radon", algorithms="laplace", models="radon_pooled")
    project.config["grid"] += [
        project.config["grid"][0] | {"models": "radon", "algorithms": "nuts"}
    ]
    for model in project.config["models"].values():
        model["reference"] = False
    observed = Observed(project.run().results)
    best, other = observed.comparison.itertuples()
    assert (best.model, other.model) == ("radon", "radon_pooled")
    assert other.elpd_diff < -2 * other.elpd_diff_se
    pooled, _ = observed.summary.itertuples()
    draws = observed.fit("radon_pooled", "laplace").tree.posterior
    mu, beta, sigma = (draws[name].values.reshape(-1, 1) for name in ("mu", "beta", "sigma"))
    new = read_values(ROOT / "data" / "radon_held_out.json")
    predicted = stats.norm(mu + beta * new["upstairs"], sigma)
    assert pooled.test_log_likelihood == pytest.approx(
        np.log(predicted.pdf(new["y"]).mean(0)).mean()
    )
    assert pooled.test_squared_error == pytest.approx(
        ((predicted.mean().mean(0) - new["y"]) ** 2).mean()
    )
    tails = observed.predictive.query("check == 'posterior' and statistic == 'sd between counties'")
    assert tails["tail_probability"].iloc[0] < 0.025 < tails["tail_probability"].iloc[1]

    data = read_values(ROOT / "data" / "radon.json")
    rows = np.arange(data["N"])
    exact = sum(pooled_evidence(data, rows) - pooled_evidence(data, rows != i) for i in rows)
    log_lik = observed.fit("radon_pooled", "laplace").tree.log_likelihood["log_lik"].values[0]
    error = log_lik.sum(axis=1).std() / len(log_lik) ** 0.5
    assert pooled.elpd_loo == pytest.approx(exact, abs=4 * error)
    bounds = observed.distances.query("model == 'radon_pooled'")["mean_bound"]
    assert len(bounds) == (3 if pooled.k_hat < 0.5 else 0)


COUNTS = """
import numpy as np

def simulate(rng, N):
    (a, b), x = rng.normal(size=2), rng.normal(size=N)
    return {"a": a, "b": b, "eta": a + b * x}, {"N": N, "x": x, "y": rng.poisson(np.exp(a + b * x))}

def expected(params, data):
    return {"y": np.exp(params["eta"])}
"""


def test_held_out_scores_use_the_held_out_covariates_or_are_refused(project, rng):
    project.write("simulator.py", COUNTS)
    project.model |= {"stan": str(STAN / "counts.stan"), "data": "fixed.json", "reference": False}
    for key, middle in {"observed": 0, "held_out": 1.5}.items():
        x = rng.normal(middle, 1, 30)
        y = rng.poisson(np.exp(1 + 0.7 * x))
        project.write(f"{key}.json", json.dumps({"N": 30, "x": x.tolist(), "y": y.tolist()}))
        project.model[key] = f"{key}.json"
    project.write("fixed.json", '{"centres": 0}')
    observed = Observed(project.use(1, method="laplace", draws=100).run().results)
    a, b = (observed.fit("m", "a").tree.posterior[name].values.T for name in "ab")
    rate, (row,) = np.exp(a + b * x), observed.summary.itertuples()
    assert row.test_squared_error == pytest.approx(np.mean((rate.mean(axis=0) - y) ** 2))
    assert row.test_log_likelihood == pytest.approx(
        np.log(stats.poisson.pmf(y, rate).mean(0)).mean()
    )
    assert set(observed.predictive["check"]) == {"prior", "posterior"}

    project.write("fixed.json", '{"centres": 1}')
    with pytest.raises(UserError, match="held_out.json: .*`transformed data` centres"):
        project.run()

    x[-1] = x[0]  # so that putting the first row in the last one's place would not move the mean
    project.write("held_out.json", json.dumps({"N": 30, "x": x.tolist(), "y": y.tolist()}))
    with pytest.raises(UserError, match="`transformed data` centres"):
        project.run()


def test_replicates_have_their_own_noise_after_a_transformed_parameter_is_computed(project):
    project.write("simulator.py", COUNTS)
    project.model["stan"] = str(STAN / "counts.stan")
    project.use(1, method="laplace").run_only("build")
    data = {"N": 30, "x": np.zeros(30), "y": np.zeros(30, int), "centres": 0}
    with chdir(project.folder):
        bound = project.layout().plan.models["m"].bind(data, project.folder)
        derived = Derived(bound, ("a", "b"), np.ones((3, 2)), seed=1)
        assert derived.variable("eta").tolist() == np.ones((3, 30)).tolist()
        assert len(np.unique(derived.variable("y_rep"), axis=0)) == 3
