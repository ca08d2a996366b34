"""Rewritten programs in stanli, against SciPy, sums over all paths, and CmdStan."""

import itertools
import json
import warnings

import numpy as np
import pytest
import stanli
from helpers import POISSON, STAN, density_of
from scipy import special, stats

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.models.stan.cmdstan.session import ONE_DRAW, Session
from sbcflow.models.stan.methods import stan_seed
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.rewrites import (
    UNCONSTRAINED_PREFIX,
    up_to,
    with_constants,
    with_definitions,
    with_floors,
    without_jacobian,
    without_printing,
)

A, V, COUNTS = 0.6, np.array([0.5, 1.5]), np.array([2, 3])
FUNCTIONS = """functions {
  real tries_lpmf(int n, real p) { return bernoulli_lupmf(1 | p) + n * log1m(p); }
  real tries_lcdf(int n, real p) { return log1m((1 - p) ^ (n + 1)); }
  real tries_lccdf(int n, real p) { return (n + 1) * log1m(p); }
  real part_lpmf(array[] int n, int first, int last, real a) { return poisson_lupmf(n | a); }
  void prior_lp(real a) { a ~ std_normal(); }
}"""
HMM = """data { int K, N; matrix[K, N] log_omegas; matrix[K, K] Gamma; vector[K] rho; }
parameters { real shift; } model { target += hmm_marginal(log_omegas + shift, Gamma, rho); }"""


def at(code, point, **data):
    return stanli.Model(stan_code=code, data=data).log_prob_grad(point)


def cut(distribution, variate, lower=-np.inf, upper=np.inf):
    """The log density of a distribution that is kept above `lower` and up to `upper`."""
    log = getattr(distribution, "logpmf", None) or distribution.logpdf
    return np.sum(log(variate) - np.log(distribution.cdf(upper) - distribution.cdf(lower)))


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("v ~ normal(a, 2);", cut(stats.norm(A, 2), V)),
        ("if (1) n ~ poisson(a); else a ~ normal(0, 1);", cut(stats.poisson(A), COUNTS)),
        ("prior_lp(a);", cut(stats.norm(), A)),
        ("n[1] ~ tries(a);", cut(stats.geom(A, -1), 2)),
        ("target += reduce_sum(part_lupmf, n, 1, a);", cut(stats.poisson(A), COUNTS)),
        ("a ~ normal(1, 2) T[ , ];", cut(stats.norm(1, 2), A)),
        ("a ~ normal(1, 2) T[0, ];", cut(stats.norm(1, 2), A, 0)),
        ("if (0) a ~ normal(1, 2) T[0, ]; else target += a;", A),
        ("v ~ normal(a, 2) T[ , 1 + 1];", cut(stats.norm(A, 2), V, upper=2)),
        ("v ~ normal(a, 2) T[0, 2];", cut(stats.norm(A, 2), V, 0, 2)),
        ("v' ~ normal(a, v) T[0, ];", cut(stats.norm(A, V), V, 0)),
        ("v ~ normal(a, 2 * v) T[a - 1, 2];", cut(stats.norm(A, 2 * V), V, A - 1, 2)),
        ("a ~ normal(v, n) T[0, 2];", cut(stats.norm(V, COUNTS), A, 0, 2)),
        ("n ~ poisson(a) T[2, ];", cut(stats.poisson(A), COUNTS, 1)),
        ("n ~ binomial({5, 6}, a) T[1, 3];", cut(stats.binom([5, 6], A), COUNTS, 0, 3)),
        ("n[1] ~ tries(a) T[1, 4];", cut(stats.geom(A, -1), 2, 0, 4)),
        ("n ~ poisson(a);", stats.poisson(A).logpmf(COUNTS).sum()),
        ("for (i in 1 : 2) n ~ poisson_log(v);", 2 * stats.poisson(np.exp(V)).logpmf(COUNTS).sum()),
        ("n ~ poisson(rows(v));", stats.poisson(2).logpmf(COUNTS).sum()),
        ("n[1] ~ poisson(v);", stats.poisson(V).logpmf(COUNTS[0]).sum()),
        ("v ~ normal(a, 2) T[1, ];", -np.inf),
        ("v ~ normal(a, 2) T[0, 1];", -np.inf),
    ],
)
def test_every_constant_is_kept(statement, expected):
    blocks = "data { array[2] int n; } parameters { real a; vector[2] v; }"
    code = with_constants(f"{FUNCTIONS} {blocks} model {{ {statement} }}")
    assert at(code, [A, *V], n=COUNTS)[0] == pytest.approx(expected)


def test_without_its_jacobian_a_program_has_the_same_variables(tmp_path, rng):
    code = """parameters { real m; real<lower=m> a, b; array[2] simplex[3] s; }
    model { target += a + 2 * b + s[2, 1]; }"""
    point = rng.normal(size=(1, 7))
    draws = density_of(tmp_path, code).draws(point, rng)
    for rewrite in (without_jacobian, with_floors):
        again = density_of(tmp_path, rewrite(code)).draws(point, rng)
        again = {k: v for k, v in again.items() if not k.startswith(UNCONSTRAINED_PREFIX)}
        assert again.keys() == draws.keys()
        assert all(np.allclose(again[name], draws[name]) for name in draws)
    expected = draws["a"] + 2 * draws["b"] + draws["s"][0, 1, 0]
    assert [at(without_jacobian(code), point[0])[0]] == pytest.approx(expected)


def test_a_program_that_needs_no_rewrite_is_unchanged():
    code = "parameters { real a; } // ~\nmodel { target += -a ^ 2; }"
    rewrites = with_constants, with_definitions, with_floors, without_jacobian
    assert {rewrite(code) for rewrite in (*rewrites, without_printing)} == {code}


@pytest.mark.parametrize(
    ("parameter", "value", "point"),
    [("array[1] simplex[2] s", "s[1, 2]", [1000]), ("vector[2] v", "exp(v)[1]", [-1000, 0])],
)
def test_a_floor_keeps_a_vector_above_zero(parameter, value, point):
    code = f"parameters {{ {parameter}; }} model {{ target += log({value}); }}"
    assert at(code, point)[0] == -np.inf
    assert np.isfinite(at(with_floors(code), point)[0])


def test_printing_goes_and_blocks_are_cut():
    code = 'data { } model { if (1) print("a;",\n1); else reject("b"); } generated\nquantities { }'
    assert 'if (1) {}\n else reject("b");' in without_printing(code)
    assert up_to(code, ["generated quantities", "parameters"]).endswith('reject("b"); } ')
    assert up_to(code, ["generated quantities", "model"]) == "data { } "
    assert up_to(code, []) == code


@pytest.mark.parametrize(
    ("rewrite", "code", "message"),
    [
        (without_jacobian, "parameters {\ntuple(real, simplex[2]) t; }", "constraint in a tuple"),
        (
            with_constants,
            "functions { real poisson_lpdf(real x); } model {\nx ~ poisson(); }",
            "both an `_lpdf` and an `_lpmf`",
        ),
        (
            with_constants,
            "functions { real f_lcdf(real x, vector v); } model {\nx ~ f(v) T[ , 1]; }",
            "takes containers",
        ),
        (
            with_definitions,
            "functions { real hmm_marginal(real x); } model {\nx = hmm_marginal(1); }",
            "both Stan and the program define",
        ),
    ],
)
def test_a_form_that_cannot_be_rewritten_is_named_with_its_line(rewrite, code, message):
    with pytest.raises(CannotRewrite, match=f"^line 2 has .*{message}"):
        rewrite(code)


def hmm(log_omegas, Gamma, rho):
    K, N = np.shape(log_omegas)
    return at(with_definitions(HMM), [0], K=K, N=N, log_omegas=log_omegas, Gamma=Gamma, rho=rho)


@pytest.mark.parametrize(("states", "length"), [(1, 3), (2, 1), (2, 6), (3, 4)])
def test_hmm_marginal_sums_over_all_paths(rng, states, length):
    log_omegas = rng.normal(size=(states, length))
    rho, *rows = rng.dirichlet(np.ones(states), states + 1)
    Gamma, times = np.array(rows), np.arange(length)
    paths = np.array(list(itertools.product(range(states), repeat=length)))
    logs = np.log(rho[paths[:, 0]]) + np.log(Gamma[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    expected = special.logsumexp(logs + log_omegas[paths, times].sum(axis=1))
    assert np.hstack(hmm(log_omegas, Gamma, rho)) == pytest.approx([expected, length])


def test_a_long_series_does_not_underflow_even_in_its_less_likely_state():
    value, _ = hmm(np.tile([[-9.0], [-1.0]], 5000), np.eye(2), [1.0, 0.0])
    assert value == pytest.approx(-9 * 5000)


@pytest.mark.parametrize(
    ("logs", "value", "has_gradient"),
    [
        ([-1, -400, -400], -801, True),
        ([-400, -400, -1], -801, False),
        ([-1, -1, -900], -711.784, False),
    ],
)
def test_hmm_marginal_overflows_where_stan_maths_does(logs, value, has_gradient):
    found, gradient = hmm(np.tile(logs, (2, 1)), np.full((2, 2), 0.5), [0.5, 0.5])
    assert (found, np.isfinite(gradient).all()) == (pytest.approx(value), has_gradient)


@pytest.mark.parametrize(
    ("Gamma", "rho"),
    [
        ("[[a, 1 - a], [0.5, 0.6]]", "[0.5, 0.5]'"),
        ("[[a, 1 - a], [-0.5, 1.5]]", "[0.5, 0.5]'"),
        ("[[a, 1 - a], [0.5, 0.5]]", "[a, 0.6]'"),
        ("[[a, 1 - a], [0.5, 0.5], [0.5, 0.5]]", "[0.5, 0.5]'"),
    ],
)
def test_hmm_marginal_refuses_what_is_not_a_chain(Gamma, rho):
    def value(Gamma, rho):
        call = f"hmm_marginal(rep_matrix(a, 2, 3), {Gamma}, {rho})"
        return at(
            with_definitions(f"parameters {{ real a; }} model {{ target += {call}; }}"), [0.2]
        )

    assert value("[[a, 1 - a], [0.5, 0.5]]", "[a, 1 - a]'")[0] == pytest.approx(0.6)
    with pytest.raises(RuntimeError):
        value(Gamma, rho)


def compiled(path, folder):
    program = Program(ModelEntry(**POISSON | {"stan": str(path)}), folder)
    program.make()
    return Session(program, {}, folder)


@pytest.mark.slow
def test_hidden_states_and_their_chances_are_cmdstans_for_the_same_seed(tmp_path):
    session = compiled(STAN / "hidden_states.stan", tmp_path)
    names, (expected,) = session.evaluate(ONE_DRAW, seed=7).variables()
    code = with_definitions((STAN / "hidden_states.stan").read_text())
    with warnings.catch_warnings(action="ignore"):  # that the interpreter is slow
        model = stanli.bridgestan_model(stan_code=code, data={}, seed=stan_seed(7))
    found = model.param_constrain(np.zeros(0), include_gq=True, rng=model.new_rng(1))
    assert len(names) == 4 * 40 + 40
    assert found == pytest.approx(expected)


@pytest.mark.slow
def test_every_form_gives_what_cmdstan_does(tmp_path, rng):
    session, code = compiled(STAN / "forms.stan", tmp_path), (STAN / "forms.stan").read_text()
    for rewrite in (without_jacobian, with_definitions, with_constants):
        code = rewrite(code)
    model = stanli.Model(stan_code=code, data={})

    points = rng.normal(0, 0.5, (5, model.n_unconstrained))
    (file := tmp_path / "points.json").write_text(json.dumps({"params_r": points.tolist()}))
    method = ["method=log_prob", "jacobian=0", f"unconstrained_params={file}"]
    expected = session.evaluate(method, seed=1).rows
    found = np.array([np.hstack(model.log_prob_grad(point)) for point in points])
    assert np.ptp(found[:, 0] - expected[:, 0]) < 1e-9  # CmdStan's log_prob drops the constants
    # Stan only approximates the gradient of normal_lcdf.
    assert found[:, 1:] == pytest.approx(expected[:, 1:], abs=1e-4)
