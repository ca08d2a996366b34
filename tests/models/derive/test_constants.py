"""The priors that are refused or named before an evidence is trusted."""

import numpy as np
import pytest

from sbcflow.core.errors import NoEvidence
from sbcflow.models.opening import open_program

DATA = {"y": np.array([0.5, 1.5])}
HALF = "real<lower=0> s;"


@pytest.fixture
def model(tmp_path):
    def opened(parameters, priors, likelihood="y ~ normal(0, 1);"):
        code = f"data {{ vector[2] y; }}\nparameters {{ {parameters} }}\n"
        (path := tmp_path / "model.stan").write_text(f"{code}model {{ {priors} {likelihood} }}")
        return open_program(path)

    return opened


@pytest.mark.parametrize(
    ("parameters", "priors", "named"),
    [
        (HALF, "s ~ normal(0, 1);", "`real<lower=0> s`, which a bound truncates"),
        (HALF, "target += cauchy_lpdf(s | 0, 1);", "truncates"),
        ("real<lower=0, upper=1> s;", "s ~ normal(0, 1) T[0, ];", "truncates"),
        ("real<lower=1> s;", "s ~ gamma(2, 1);", "truncates"),
        (
            f"{HALF} real<lower=0> t;",
            "s ~ normal(0, 2); target += normal_lpdf(t | 0, 1) - normal_lccdf(0 | 0, 1);",
            "`real<lower=0> s`",
        ),
        ("real<lower=0, upper=5> s;", "", "flat prior lacks its constant"),
        ("simplex[3] s;", "", "flat prior lacks its constant"),
        ("ordered[3] s;", "s ~ normal(0, 1);", "no constant for the order"),
    ],
)
def test_a_prior_that_lacks_a_constant_is_named(model, parameters, priors, named):
    opened = model(parameters, priors)
    ((prior, place),) = opened.lacking_constants().items()
    assert named in prior
    assert "model.stan, line " in place
    opened.require_evidence(DATA)


@pytest.mark.parametrize(
    ("parameters", "priors"),
    [
        (HALF, "s ~ normal(0, 1) T[0, ];"),
        (HALF, "target += normal_lpdf(s | 0, 1) - normal_lccdf(0 | 0, 1);"),
        (HALF, "s ~ normal(0, 1); target += log(2);"),
        (HALF, "s ~ exponential(1);"),
        ("real<lower=0, upper=1> s;", ""),
        ("real<lower=0, upper=1> s;", "s ~ beta(2, 2);"),
        ("real<lower=0, upper=5> s;", "s ~ uniform(0, 5);"),
        ("real<offset=1, multiplier=2> s;", "s ~ normal(1, 2);"),
        ("simplex[3] s;", "s ~ dirichlet([1, 1, 1]');"),
        ("ordered[3] s;", "s ~ normal(0, 1); target += lgamma(4);"),
        ("real s;", "target += -0.5 * s ^ 2 - 0.5 * log(2 * pi());"),
        (HALF, "log(s) ~ normal(0, 1); target += -log(s);"),
        ("real s;", "target += normal_lpdf(0 | s, 1);"),
        ("real s; vector[0] none;", "s ~ normal(0, 1);"),
    ],
)
def test_a_whole_prior_is_neither_named_nor_refused(model, parameters, priors):
    opened = model(parameters, priors)
    assert opened.lacking_constants() == {}
    opened.require_evidence(DATA)


@pytest.mark.parametrize(
    ("parameters", "priors", "likelihood", "named"),
    [
        ("real mu;", "", "y ~ normal(mu, 1);", "`mu`"),
        (f"real mu; {HALF}", "mu ~ normal(0, s);", "y ~ normal(mu, 1);", "`s`"),
        ("vector[2] b;", "b[1] ~ normal(0, 1);", "y ~ normal(b, 1);", r"`b\[2\]`"),
        (
            "real mu;",
            "",
            "target += log_mix(0.5, normal_lpdf(y | mu, 1), normal_lpdf(y | 0, 1));",
            "`mu`",
        ),
    ],
)
def test_an_improper_prior_is_refused_by_name(model, parameters, priors, likelihood, named):
    with pytest.raises(NoEvidence, match=f"line 2 has the parameter {named}, .* improper"):
        model(parameters, priors, likelihood).require_evidence(DATA)


def test_a_model_with_no_parameters_is_told_how_to_get_one(model):
    with pytest.raises(NoEvidence, match="real unused"):
        model("", "").require_evidence(DATA)
