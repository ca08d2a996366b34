"""What cannot be derived is refused, with its line and the function that would take its place."""

import numpy as np
import pytest
from deriving import DATA, derived, program

from sbcflow.core.errors import DrawRefused, UserError
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.models.stan.syntax.old_arrays import with_new_arrays

LINE = "real a; real<lower=0> s;"
PRIOR = "a ~ normal(0, 1); s ~ normal(0, 1);\n"  # so the statement after it is on line 8


def likelihood(statements, **blocks):
    return program(LINE, PRIOR + statements, **blocks)


OF_OUTCOMES = {
    "second distribution for `y[2]`": likelihood("y ~ normal(a, s); y[2] ~ normal(0, s);"),
    "second distribution for `y[1]`": likelihood("for (n in 1:N) y ~ normal(a, s);"),
    "depends on itself or later ones": likelihood("y ~ normal(a * mean(y), s);"),
    "itself or later ones": likelihood(
        "for (n in 2 : N - 1) b[n] ~ bernoulli_logit(a + 4 * s * (b[n - 1] - b[n + 1]));"
    ),
    "later ones": likelihood("y ~ normal(a, s) T[, U];", fixed="real U = max(y) + 0.1;"),
    "neither one": likelihood("k ~ poisson(s); target += -N * log1m_exp(-s);"),
    "nor a mixture": likelihood("target += normal_lpdf(log(y) | a, s) - log(y);"),
    "`abs(y)`, which cannot be undone": likelihood("abs(y) ~ normal(a, s);"),
    "depends on the outcomes": likelihood("for (n in 1:N) if (y[n] > 0) y[n] ~ normal(a, s);"),
    "depends on the parameters": likelihood("for (n in 1:N) if (x[n] > a) y[n] ~ normal(a, s);"),
    "neither one distribution": likelihood("target += 0.5 * normal_lpdf(y | a, s);"),
    "is neither one": likelihood("y ~ normal(a, s); target += -N * normal_lccdf(0 | a, s);"),
    "that is neither": likelihood("target += normal_lpdf(y | a, s) - N * log(Phi(a / s));"),
    "cover several outcomes": likelihood(
        "target += log_mix(0.5, normal_lpdf(y | a, s), normal_lpdf(y | -a, s));"
    ),
    "no `odd_rng`": likelihood(
        "y ~ odd(a);", functions="real odd_lpdf(vector y, real a) { return -dot_self(y - a); }"
    ),
    "declared `int`": likelihood("k ~ normal(a, s);"),
    "cannot be rewritten": likelihood("y[1] ~ normal(a * x, s);"),
    "list the `outcomes`": likelihood("target += -dot_self(y - a) / s;"),
    "a mix of x, y": likelihood("y - x ~ normal(a, s);"),
    "no likelihood that these data would reach": likelihood("if (N > 9) y ~ normal(a, s);"),
    "weights do not sum to 1": likelihood(
        "for (n in 1:N) target += log_sum_exp(normal_lpdf(y[n] | a, s), normal_lpdf(y[n] | 0, s));"
    ),
}


@pytest.mark.parametrize("reason", OF_OUTCOMES)
def test_outcomes_that_cannot_be_drawn(tmp_path, reason):
    refusal = str(derived(tmp_path, OF_OUTCOMES[reason]).derivation.refusal("replicate"))
    assert "model.stan, line 8 has" in refusal
    assert reason in refusal
    assert "replicate(rng, truth, data)" in refusal


def prior(parameters, statements, **blocks):
    return program(parameters, f"y ~ normal(sum(t), 1);\n{statements}", **blocks)


OF_PRIORS = {
    "line 5 has the parameter `t`, which has no distribution, so its prior is improper": prior(
        "vector<lower=0>[2] t;", ""
    ),
    "line 5 has the parameter `t[2]`": prior("vector[2] t;", "t[1] ~ std_normal();"),
    "flat in a way that cannot be drawn": prior(
        "real<lower=0, upper=1> m; vector<lower=0, upper=m>[2] t;", ""
    ),
    "line 8 has a second distribution": prior(
        "vector[2] t;", "t ~ std_normal(); t ~ cauchy(0, 1);"
    ),
    "line 8 has a prior on `log(t)`": prior("vector<lower=0>[2] t;", "log(t) ~ std_normal();"),
    "line 8 has a term of the prior": prior("vector[2] t;", "target += -dot_self(t);"),
    "line 8 has a prior that depends on the outcome `y`": prior(
        "vector[2] t;", "t ~ normal(mean(y), 1);"
    ),
    "the prior `beta` on a simplex": prior("simplex[2] t;", "t ~ beta(2, 2);"),
    "and the other way round": prior(
        "vector[2] t; real m;", "t ~ normal(m, 1); m ~ normal(t[1], 1);"
    ),
    "almost every draw is refused": prior(
        "real m; vector<lower=3>[9] t;", "m ~ normal(0, 0.1); t ~ normal(m, 1);"
    ),
}


@pytest.mark.parametrize("reason", OF_PRIORS)
def test_a_prior_that_cannot_be_drawn_leaves_posterior_sbc(tmp_path, reason):
    derivation = derived(tmp_path, OF_PRIORS[reason]).derivation
    assert reason in str(derivation.refusal("prior"))
    assert "posterior: true" in str(derivation.refusal("prior"))
    assert not derivation.refusal("replicate")
    assert not derivation.refusal("joined")


def test_a_parameter_with_no_elements_needs_no_prior(tmp_path, rng):
    model = derived(tmp_path, prior("vector[2] t; vector[N - 5] none;", "t ~ std_normal();"))
    assert not model.derivation.refusal("prior")
    assert model.derivation.draw_parameters(rng, model.given_data)["none"].size == 0


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (program("real<lower=max(y)> a;", "y ~ uniform(0, a);"), "line 5 has a declaration of `a`"),
        (
            likelihood("y ~ normal(a * r, s);", fixed="real r = normal_rng(0, 1);"),
            "line 4 has random numbers",
        ),
        (likelihood('y ~ normal(a, s); if (max(y) < a) reject("no");'), "line 8 has a `reject`"),
        (
            likelihood(
                "z ~ normal(a, s);",
                fixed="vector[N] z = (y - mean(y)) / sd(y);",
                generated="vector[N] y_rep = y;",
            ),
            "line 8 has an outcome that is standardised by its own values",
        ),
    ],
)
def test_a_program_with_no_fixed_model_has_no_part_derived(tmp_path, code, reason):
    derivation = derived(tmp_path, code).derivation
    assert all(reason in str(derivation.refusal(p)) for p in ("prior", "replicate", "joined"))
    assert "Define simulate(rng, data)" in str(derivation.refusal("replicate"))


@pytest.mark.parametrize(
    "statements",
    [
        "k ~ poisson(s); target += -N * log1m_exp(-s);",
        "target += normal_lpdf(y | a, s) - log(s);",
        "y ~ normal(a, s); add_lp(y, a);",
    ],
)
def test_a_term_that_may_be_the_priors_is_not_stated_twice(tmp_path, statements):
    functions = "void add_lp(vector y, real a) { a ~ normal(y[1], 1); }"
    refusal = derived(tmp_path, likelihood(statements, functions=functions)).derivation.refusal(
        "joined"
    )
    assert "line 8 has" in str(refusal)
    assert "join(observed, new)" in str(refusal)


@pytest.mark.parametrize(
    ("code", "change", "message"),
    [
        (likelihood("y ~ normal(a, s);"), {"y": [1, 2]}, "data.json does not match"),
        (likelihood("y ~ normal(a, s);").replace("int N", "int<lower=9> N"), {}, "N is 5"),
        (likelihood("y ~ normol(a, s);"), {}, r"^\S*model.stan does not compile"),
        (program("", "y ~ normal(0, 1);"), {}, "declares no parameters"),
    ],
)
def test_a_mistake_is_named_before_anything_is_compiled(
    tmp_path, monkeypatch, code, change, message
):
    monkeypatch.delattr(Program, "make")
    with pytest.raises(UserError, match=message):
        derived(tmp_path, code, DATA | change).derivation.refusal("replicate")


def test_the_programs_own_y_rep_serves_where_its_statements_do_not(tmp_path, rng):
    generated = "array[N] real y_rep = normal_rng(rep_vector(a + 100, N), s);"
    model = derived(
        tmp_path, likelihood("target += 0.5 * normal_lpdf(y | a, s);", generated=generated)
    )
    assert not model.derivation.refusal("replicate")
    assert model.derivation.is_the_users("replicate")
    drawn = model.derivation.replicate(rng, {"a": 1.0, "s": 1e-6}, model.given_data)
    np.testing.assert_allclose(drawn["y"], 101, atol=1e-4)


@pytest.mark.parametrize(
    ("code", "truth"),
    [
        (likelihood("k ~ poisson_log(a);"), {"a": 30.0, "s": 1.0}),
        (
            likelihood("y ~ normal(d, s);", transformed="real<lower=0> d = a;"),
            {"a": -1.0, "s": 1.0},
        ),
        (likelihood('y ~ normal(a, s); if (a < 0) reject("no");'), {"a": -1.0, "s": 1.0}),
    ],
)
def test_a_truth_that_the_program_refuses_gives_no_outcomes(tmp_path, rng, code, truth):
    model = derived(tmp_path, code)
    assert model.derivation.replicate(rng, truth | {"a": 1.0}, model.given_data)
    with pytest.raises(DrawRefused):
        model.derivation.replicate(rng, truth, model.given_data)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("int<lower=1> J[N];", "array[N] int<lower=1> J;"),
        ("vector[N_1] z[M, n[2]];", "array[M, n[2]] vector[N_1] z;"),
        ("real<lower=(a > 0 ? 0 : 1), upper=b>x[2] = {1, 2};", None),
        ("real f(real[] x, int[,] k)", "real f(array[] real  x, array[,] int  k)"),
    ],
)
def test_the_old_array_syntax_is_read(old, new):
    new = new or "array[2] real<lower=(a > 0 ? 0 : 1), upper=b>x = {1, 2};"
    assert with_new_arrays(old) == new
    assert with_new_arrays(new) == new


def test_what_only_looks_like_an_old_array_stays():
    code = 'array[] vector f(vector x) { real y = x[1]; // int k[2];\nprint("real z[3]"); }'
    assert with_new_arrays(code) == code
