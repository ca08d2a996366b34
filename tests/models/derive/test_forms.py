"""Each form that is handled gives draws from the program's own joint density."""

import json

import numpy as np
import pytest
from deriving import (
    DATA,
    LEVEL,
    assert_joined_adds_the_log_lik,
    derived,
    program,
    simulations,
    stein_p_value,
)
from scipy import stats

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import DrawRefused
from sbcflow.models.opening import open_model
from sbcflow.models.stan.cmdstan.program import Program

LINE = "real a; real<lower=0> s;"
PRIOR = "a ~ normal(0.5, 0.5); s ~ lognormal(0, 0.2);"


def likelihood(statements, **blocks):
    return program(LINE, PRIOR + statements, **blocks)


def prior(parameters, statements, mean, **blocks):
    return program(parameters, f"y ~ normal({mean}, 2); {statements}", **blocks)


LIKELIHOODS = {
    "loop": likelihood("for (n in 1:N) target += normal_lupdf(y[n] | a * x[n], s);"),
    "slices": likelihood("y[1:2] ~ normal(a, s); segment(y, 3, 2) ~ student_t(8, -a, s);"),
    "indices": likelihood("y[{4, 2}] ~ logistic(a * x[1:2], s);"),
    "branches": likelihood(
        "for (n in 1:N) { if (n == 3) continue; if (g[n] == 1) y[n] ~ normal(a, s);"
        "else y[n] ~ gamma(3, s); }"
    ),
    "ragged": likelihood(
        "int at = 1; for (j in 1:2) { y[at : at + j] ~ normal(j * a, s); at += j + 1; }"
    ),
    "truncated": likelihood("y ~ normal(a * x, s) T[0, 2.5];"),
    "truncated count": likelihood("for (n in 1:N) k[n] ~ poisson(s * exp(a)) T[1, ];"),
    "two outcomes": likelihood("k ~ poisson_log(a * x); y ~ normal(to_vector(k) * a, s);"),
    "two outcomes, the later first": likelihood(
        "y ~ normal(centred * a, s); k ~ poisson_log(a * x);",
        fixed="vector[N] centred = to_vector(k) - mean(k);",
    ),
    "two series": likelihood(
        "for (n in 2:N) { y[n] ~ normal(a * b[n - 1], s); b[n] ~ bernoulli_logit(s * y[n]); }"
    ),
    "sizes of other variables": likelihood(
        "for (n in 1 : rows(mu)) y[n] ~ normal(mu[n], s);",
        transformed="vector[N] mu = cholesky_decompose([[s]])[1, 1] * a * x;",
    ),
    "a variable that changes": likelihood(
        "y ~ normal(mu, s);",
        transformed="real c = a; vector[N] mu = c * append_row(0, y[1 : N - 1]); c = 0;",
    ),
    "rows of a matrix": likelihood(
        "for (n in 1:N) X[n] ~ multi_normal([a, x[n]], [[s, 0], [0, 1]]);"
    ),
    "ragged by segment": likelihood(
        "int at = 1; for (j in 1:2) { segment(y, at, g[j]) ~ normal(j * a, s); at += g[j]; }"
    ),
    "one scale or another": likelihood(
        "if (N > 9) w ~ normal(a, s); else y ~ normal(a, s);", fixed="vector[N] w = log(y);"
    ),
    "two scales": likelihood(
        "y[1] ~ lognormal(a, s); w[2:N] ~ normal(-a, s);", fixed="vector[N] w = log(y);"
    ),
    "truncated by an outcome": likelihood(
        "for (n in 1:N) x[n] ~ normal(a, 2) T[, y[n] + 0.5]; y ~ normal(a, s);"
    ),
    "a local name with two types": likelihood(
        "{ vector[N] eta = a * x; y ~ normal(eta, s); }"
        "for (n in 1:N) { real eta = a + x[n]; k[n] ~ poisson_log(eta); }",
        fixed="{ real s = 2; } for (a in 1:2) {}",
    ),
    "a comment with a brace": likelihood("y ~ normal(a, s);").replace(
        "model {", "model /* y_{n} */ {"
    ),
    "an outcome named T": likelihood("T ~ normal(a, s) T[0.1, ];").replace(
        "vector[N] y", "vector[N] T"
    ),
    "normal glm": likelihood("y ~ normal_id_glm(X, a, [a, s]', s);"),
    "count glms": likelihood(
        "b ~ bernoulli_logit_glm(X, a, [a, s]'); k ~ neg_binomial_2_log_glm(X, a, [a, -s]', 5);"
    ),
    "binomial logit": likelihood("b ~ binomial_logit(k, a + s * x);"),
    "negative binomial": likelihood("k ~ neg_binomial(4 * s, exp(a));"),
    "categories": likelihood("k ~ categorical_logit([0, a, s]');"),
    "categorical glm": likelihood(
        "k ~ categorical_logit_glm(X, [0, a, 1]', [[0, s, a], [1, 0, s]]);"
    ),
    "ordered": likelihood(
        "k ~ ordered_logistic(a * x, [-s, s]'); g ~ ordered_probit(a * x, [s]');"
    ),
    "multivariate": likelihood("Y ~ multi_normal([a, -a]', [[s + 1, 0.5], [0.5, 1]]);"),
    "matrix": likelihood("to_vector(X) ~ normal(a * append_row(x, -x), s);"),
    "log": likelihood("log(y) ~ normal(a, s);"),
    "affine": likelihood("(3 - y) / 2 ~ normal(a, s);"),
    "transformed twice": likelihood(
        "z ~ normal(a * x, s);",
        fixed="vector[N] w; for (n in 1:N) w[n] = log(y[n]); vector[N] z = w * 3 - N;",
    ),
    "log_mix": likelihood(
        "for (n in 1:N) target += log_mix(inv_logit(a), normal_lpdf(y[n] | -1, s),"
        "normal_lpdf(y[n] | 2, 1));"
    ),
    "log_sum_exp": likelihood(
        "for (n in 1:N) target += log_sum_exp(log_inv_logit(a) + poisson_lpmf(k[n] | s),"
        "poisson_lpmf(k[n] | 5) + log1m_inv_logit(a));"
    ),
    "gathered mixture": likelihood(
        "for (n in 1:N) { vector[3] lps = log_softmax([0, a, -a]');"
        "for (j in 1:3) lps[j] += normal_lpdf(y[n] | 2 * j, s); target += log_sum_exp(lps); }"
    ),
    "gathered log_lik": likelihood(
        "target += sum(log_lik);",
        transformed="vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | a, s);",
    ),
    "own distribution": likelihood(
        "for (n in 1:N) y[n] ~ shifted(a, s);",
        functions="real shifted_lpdf(real y, real a, real s) { return normal_lpdf(y | a + 1, s); }"
        "real shifted_rng(real a, real s) { return normal_rng(a + 1, s); }",
    ),
    "autoregression": likelihood("for (n in 2:N) y[n] ~ normal(a * y[n - 1], s);"),
    "vectorised autoregression": likelihood("y[2:N] ~ normal(a * y[1 : N - 1], s);"),
    "through transformed data": likelihood(
        "b ~ bernoulli_logit(a * so_far - s);",
        fixed="vector[N] so_far; so_far[1] = 0; for (n in 2:N) so_far[n] = so_far[n-1] + b[n-1];",
    ),
    "through transformed parameters": likelihood(
        "y ~ normal(a, scale);",
        transformed="vector[N] scale; scale[1] = s;"
        "for (n in 2:N) scale[n] = sqrt(s + 0.5 * square(y[n - 1] - a));",
    ),
    "markov chain": likelihood(
        "array[2] vector[2] p = {[a, 0]', [0, s]'};"
        "for (n in 2:N) g[n] ~ categorical_logit(p[g[n - 1]]);"
    ),
}
PRIORS = {
    "centered hierarchy": prior(
        "vector[2] t; real<lower=0> tau; real m;",
        "t ~ normal(m, tau); tau ~ gamma(4, 4); m ~ std_normal();",
        "t[g]",
    ),
    "bound on a prior with parameters": prior(
        "real m; vector<lower=0>[2] t;", "t ~ normal(m, 1); m ~ normal(-1, 1);", "t[g]"
    ),
    "truncated prior with parameters": prior(
        "real m; vector<lower=0>[2] t;", "t ~ normal(m, 1) T[0, ]; m ~ normal(-1, 0.5);", "t[g]"
    ),
    "half-normals with a scale": prior(
        "real<lower=0> s; vector<lower=0>[30] t;", "t ~ normal(0, s); s ~ gamma(9, 9);", "t[g]"
    ),
    "bounds with constants": prior("vector<lower=1, upper=2>[30] t;", "t ~ normal(0, 1);", "t[g]"),
    "bound by a parameter": prior(
        "real m; real<lower=m> t;", "m ~ std_normal(); t ~ std_normal();", "t"
    ),
    "ordered with unequal priors": prior(
        "ordered[2] t;", "t[1] ~ normal(1, 0.5); t[2] ~ normal(0, 2);", "t[g]"
    ),
    "ordered with a vector of means": prior("ordered[2] t;", "t ~ normal([1, 0], 1);", "t[g]"),
    "long ordered": prior("real m; ordered[12] t;", "t ~ normal(m, 1); m ~ std_normal();", "t[g]"),
    "positive ordered": prior("positive_ordered[3] t;", "t ~ normal(0.5, 1);", "t[g]"),
    "uniform by default": prior(
        "array[2] real<lower=-1, upper=2> t; simplex[3] p; corr_matrix[3] R;",
        "t[2] ~ normal(1, 1);",
        "t[1] + t[2] * p[1] + R[1, 2]",
    ),
    "random walk": prior(
        "vector[N] t;", "for (n in 2:N) t[n] ~ normal(t[n - 1], 0.5); t[1] ~ std_normal();", "t"
    ),
    "through a transformed parameter": prior(
        "real t; real<lower=0> precision;",
        "t ~ normal(0, s); precision ~ gamma(5, 5);",
        "t",
        transformed="real s = inv_sqrt(precision);",
    ),
    "offset and multiplier": prior(
        "real<lower=0> s; vector<offset=1, multiplier=s>[2] t;",
        "for (j in 1 : size(t)) t[j] ~ normal(1, s); s ~ gamma(9, 9);",
        "t[g]",
    ),
    "vectorised random walk": prior(
        "vector[N] t;", "t[2:N] ~ normal(t[1 : N - 1], 0.5); t[1] ~ std_normal();", "t"
    ),
    "optional prior": prior("real<lower=0, upper=1> p;", "if (N > 9) p ~ beta(9, 2);", "p"),
    "affine prior": prior("real<lower=-1, upper=1> r;", "(r + 1) / 2 ~ beta(2, 5);", "r"),
    "matrices": prior(
        "cholesky_factor_corr[4] L; array[2] vector[4] t; array[2] simplex[2] p;",
        "L ~ lkj_corr_cholesky(3); t ~ multi_normal_cholesky(rep_vector(0, 4), L);"
        "for (j in 1:2) p[j] ~ dirichlet([3, j + 1]');",
        "t[1, 1] + p[2, 1]",
    ),
    "in the manner of brms": program(
        "vector[1] beta; real Intercept; vector<lower=0>[1] sd_1; vector[2] z_1[1];",
        "if (!prior_only) { vector[N] mu = rep_vector(0.0, N); mu += Intercept;"
        "for (n in 1:N) mu[n] += r_1[g[n]]; target += poisson_log_glm_lpmf(k | Xc, mu, beta); }"
        "target += lprior; target += std_normal_lpdf(z_1[1]);",
        fixed="int prior_only = 0; matrix[N, 1] Xc; Xc[, 1] = X[, 2] - mean(X[, 2]);",
        transformed="vector[2] r_1 = sd_1[1] * z_1[1]; real lprior = 0;"
        "lprior += normal_lpdf(beta | 0, 0.5); lprior += student_t_lpdf(Intercept | 30, 0.5, 0.3);"
        "lprior += normal_lpdf(sd_1 | 0, 0.3) - 1 * normal_lccdf(0 | 0, 0.3);",
    ),
}
FORMS = LIKELIHOODS | PRIORS


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_form_is_drawn_from_its_joint_density(tmp_path, form):
    model = derived(tmp_path, FORMS[form])
    pairs = list(simulations(model, 800))
    assert stein_p_value(model, pairs) > LEVEL
    assert not model.derivation.refusal("log_lik")
    assert not model.derivation.refusal("joined")
    assert_joined_adds_the_log_lik(model, pairs[:2])


def _one_vectorised_draw(rng, truth, data):
    return truth, data | {"y": [0.3, *rng.normal(truth["a"] * DATA["y"][0], truth["s"], 4)]}


def _each_element_again(rng, _, data):
    """The trap: it renormalises the prior of t for each m, which Stan does not."""
    m = rng.normal(-1, 1)
    t = [next(v for v in iter(lambda: rng.normal(m, 1), None) if v > 0) for _ in range(2)]
    return {"m": m, "t": t}, data | {"y": rng.normal([t[j - 1] for j in DATA["g"]], 2)}


def _sorted(rng, _, data):
    t = sorted([rng.normal(1, 0.5), rng.normal(0, 2)])
    return {"t": t}, data | {"y": rng.normal([t[j - 1] for j in DATA["g"]], 2)}


@pytest.mark.parametrize(
    ("form", "shortcut"),
    [
        ("autoregression", _one_vectorised_draw),
        ("bound on a prior with parameters", _each_element_again),
        ("ordered with unequal priors", _sorted),
    ],
)
def test_the_identity_catches_the_shortcut_of_each_trap(tmp_path, rng, form, shortcut):
    model = derived(tmp_path, FORMS[form])
    assert stein_p_value(model, [shortcut(rng, *pair) for pair in simulations(model, 800)]) < LEVEL


def test_elements_that_are_not_drawn_keep_their_values(tmp_path):
    model = derived(tmp_path, FORMS["autoregression"])
    for _, data in simulations(model, 3):
        assert data["y"][0] == DATA["y"][0]
        assert (data["y"][1:] != DATA["y"][1:]).all()


def test_the_log_lik_takes_new_outcomes_beyond_the_declared_bounds(tmp_path):
    code = likelihood("y ~ normal(a, s);").replace("vector[N] y", "vector<lower=0>[N] y")
    model = derived(tmp_path, code)
    new = model.given_data | {"y": -model.given_data["y"]}
    (log_lik,) = model.derivation.log_lik(("a", "s"), np.array([[0.0, 1.0]]), new)
    np.testing.assert_allclose(log_lik, stats.norm.logpdf(DATA["y"]))


def test_data_that_the_program_refuses_cause_no_compiling(tmp_path, monkeypatch):
    monkeypatch.delattr(Program, "make")
    model = derived(tmp_path, FORMS["truncated count"])
    halves = model.given_data | {"k": model.given_data["k"] + 0.5}
    assert np.isnan(model.derivation.log_lik(("a", "s"), np.array([[0.0, 1.0]]), halves)).all()


@pytest.mark.slow
def test_a_distribution_that_stanli_cannot_draw_from_goes_to_cmdstan(tmp_path, rng):
    """Stan's own angles would lie about 2π − 1 here, outside the usual range of the data."""
    model = derived(tmp_path, likelihood("y ~ von_mises(a, s);"))
    assert not model.derivation.refusal("replicate")
    truth = {"a": -1.0, "s": 9.0}
    drawn = [model.derivation.replicate(rng, truth, model.given_data)["y"] for _ in range(40)]
    assert stats.kstest(np.ravel(drawn), stats.vonmises(9, loc=-1).cdf).pvalue > LEVEL


def test_a_tuple_that_is_unpacked_reaches_the_joined_program(tmp_path):
    model = derived(
        tmp_path, likelihood("real m = 0; real t = 1; (m, t) = (a, s); y ~ normal(m, t);")
    )
    assert model.derivation.code("joined").count("(m, t) = (a, s);") == 2


def test_the_joined_program_counts_a_number_among_vectors_once_for_each(tmp_path):
    code = likelihood("target += -0.5 * expm1(2 * log(abs(y - a) / s)) - log(s);")
    (tmp_path / "model.stan").write_text(code)
    (tmp_path / "data.json").write_text(json.dumps(DATA))
    entry = ModelEntry(
        stan=str(tmp_path / "model.stan"), observed=str(tmp_path / "data.json"), outcomes=["y"]
    )
    joined = open_model(entry, tmp_path).derivation.code("joined")
    assert "target += -0.5 * expm1(2 * log(abs(y_new - a) / s)) - log(s);" in joined


@pytest.mark.parametrize("bound", ["pi()", "N / 2.0", "log(N)", "x[5]"])
def test_stan_judges_the_bounds_of_new_outcomes(tmp_path, bound):
    code = likelihood("y ~ normal(a, s);").replace("vector[N] y", f"vector<upper={bound} + 1>[N] y")
    model = derived(tmp_path, code)
    model.derivation.require_within_bounds(model.given_data)
    with pytest.raises(DrawRefused, match="y"):
        model.derivation.require_within_bounds(model.given_data | {"y": np.full(5, 9.0)})
