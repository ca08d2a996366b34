"""The lines and causes that are named after a failed model check."""

import pytest
from helpers import POISSON, ROOT

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan.syntax.suspects import MAX_LENGTH, suspects

PROGRAM = """data {{ int N; vector[N] y; matrix[N, N] x; array[N] int k; }}
parameters {{ real mu; real<lower=0> s; vector[N] b; ordered[2] o; real<lower=2> nu; }}
transformed parameters {{ {transformed} }}
model {{
{model}
}}
generated quantities {{ {generated} }}
"""
LIKELIHOOD = "y ~ normal(mu, s);"
LOOPS = "vector[N] m; for (i in 1:N) for (j in 1:N) m[i] += {} * b[j]; y ~ normal(m, s);"


def entry(path, **settings):
    return ModelEntry(**POISSON | {"stan": str(path)} | settings)


@pytest.fixture
def ask(tmp_path):
    """Ask about a program whose model block has one of these statements a line, from line 5."""

    def ask(variable, *model, drift=0, transformed="", generated=""):
        path = tmp_path / "model.stan"
        parts = {"model": "\n".join(model), "transformed": transformed, "generated": generated}
        path.write_text(PROGRAM.format(**parts))
        return suspects(entry(path), variable, drift, ["y", "k"])

    return ask


def test_a_distribution_on_residuals_is_the_likelihood_and_needs_no_jacobian(tmp_path):
    model = (
        "vector[N] e; e[1] = y[1]; for (t in 2:N) e[t] = y[t] - mu * e[t - 1];\ne ~ normal(0, s);"
    )
    (path := tmp_path / "model.stan").write_text(
        PROGRAM.format(model=model, transformed="", generated="")
    )
    where, what = suspects(entry(path), None, 0, [])
    assert where.startswith("The outcomes are modelled at line 6, `e ~ normal(0, s)`")
    assert what == "Look for a likelihood that differs from the simulator's"


def test_both_sentences_for_a_missing_jacobian():
    assert suspects(entry(ROOT / "stan/faults/normal_no_jacobian.stan"), "sigma", 1, ["y"]) == [
        "It appears at line 12, `log(sigma) ~ normal(0, 1)`, and line 13, `y ~ normal(mu, sigma)`",
        "Look for a missing Jacobian, since line 12 puts a distribution on `log(sigma)`; or a prior"
        " that differs from the simulator's; or a likelihood that differs from the simulator's",
    ]


@pytest.mark.parametrize(
    ("variable", "cause", "faulty", "sound"),
    [
        ("s", "a missing Jacobian", "1 / s ~ normal(0, 1);", "(s + 1) / 2 ~ normal(0, 1);"),
        ("s", "a missing Jacobian", "s ^ 2 ~ normal(0, 1);", "s + exp(mu) ~ normal(0, 1);"),
        ("b", "a missing Jacobian", "s * b ~ normal(0, 1);", "x * b[k] ~ normal(0, 1);"),
        ("b", "a missing Jacobian", "exp(b) ~ normal(0, 1);", "to_vector(b) ~ normal(0, 1);"),
        ("s", "a missing Jacobian", "y / s ~ normal(0, 1);", "log(y) - exp(s) ~ normal(0, 1);"),
        (
            "s",
            "a missing Jacobian",
            "real t = log(s); target += normal_lpdf(t | 0, 1);",
            "real t = log(s); target += normal_lpdf(t | 0, 1) - t;",
        ),
        ("s", "a wrong Jacobian", "log(s) ~ normal(0, 1); target += log(s);", "target += -s;"),
        ("s", "a scale used as a rate", "y ~ gamma(2, s);", "real r = inv(s); y ~ gamma(2, r);"),
        ("s", "a scale used as a rate", "s ~ exponential(3);", "s ~ exponential(1);"),
        ("s", "a variance used as an sd", "y ~ normal(0, s);", "y ~ normal(0, sqrt(s));"),
        ("s", "another parameterization", "k ~ neg_binomial_2(1, s);", "k ~ poisson(s);"),
        ("mu", "a prior that only the simulator has", LIKELIHOOD, "target += -square(mu);"),
        ("mu", "a prior that only the simulator has", LIKELIHOOD, "prior_lp(mu);"),
        ("mu", "a missing likelihood", "mu ~ normal(0, 1);", "target += mu * b[k[1]];"),
        ("s", "ignores `lower=0`", "s ~ normal(0, 1);", "s ~ lognormal(0, 1);"),
        ("nu", "ignores `lower=2`", "nu ~ gamma(2, 1);", "nu ~ uniform(2, 9);"),
        ("mu", "a distribution of `b`", "b ~ normal(mu, 1);", "b ~ normal(0, 1);"),
        ("b", "a wrong index", LOOPS.format("x[j, j]"), LOOPS.format("x[i, j] / x[j, j]")),
        (
            "b",
            "a second prior",
            "b ~ normal(0, 1); b[1] ~ normal(0, 1);",
            "b[2] ~ normal(0, 1); b[1] ~ normal(0, 1);",
        ),
        (
            "mu",
            "a second prior",
            "mu ~ normal(0, 1); target += normal_lpdf(mu | 0, 2);",
            "if (N > 1) mu ~ normal(0, 1); else mu ~ normal(0, 2);",
        ),
        (
            "mu",
            "a mixture",
            "target += log_mix(0.5, normal_lpdf(y | mu, 1), normal_lpdf(y | 0, 1));",
            "target += log_mix(0.5, normal_lpdf(y[1] | mu, 1), normal_lpdf(y[1] | 0, 1));",
        ),
        (
            "o",
            "a mixture",
            "vector[2] p; for (j in 1:2) p[j] = normal_lpdf(y | o[j], 1); target+=log_sum_exp(p);",
            "vector[2] p; for (j in 1:2) p[j] = normal_lpdf(y | j, o[1]); target+=log_sum_exp(p);",
        ),
    ],
)
def test_a_cause_is_named_only_where_the_program_shows_it(ask, variable, cause, faulty, sound):
    modelled = [] if cause == "a missing likelihood" else ["k ~ poisson(1);"]
    assert cause in ask(variable, faulty, *modelled)[-1]
    assert cause not in ask(variable, sound, *modelled)[-1]


def test_an_ordering_is_named(ask):
    assert "does not draw `o` in order" in ask("o[2]", "o ~ normal(0, 1);", LIKELIHOOD)[1]


@pytest.mark.parametrize(
    ("prior", "cause", "drift"),
    [
        ("s ~ gamma(2, 5);", "a scale used as a rate", -1),
        ("s ~ gamma(2, 0.1);", "a scale used as a rate", 1),
        ("log(s) ~ normal(0, 1);", "a missing Jacobian", 1),
    ],
)
def test_a_cause_leads_only_if_it_would_give_the_drift(ask, prior, cause, drift):
    assert ask("s", prior, LIKELIHOOD, drift=drift)[1].startswith(f"Look for {cause}")
    assert not ask("s", prior, LIKELIHOOD, drift=-drift)[1].startswith(f"Look for {cause}")


def test_a_parameter_is_followed_through_assignments(ask):
    model = ["y ~ normal(m, s);", "mu ~ normal(0, 1);", "b ~ normal(0, // wide\n 9);"]
    assert ask("b", *model, transformed="vector[N] m = x * b; real unused = b[1];")[0] == (
        "It appears at line 7, `b ~ normal(0, 9)`, line 3, `m = x * b`, "
        "and line 5, `y ~ normal(m, s)`"
    )


def test_a_generated_quantity_is_not_taken_for_a_local_variable_of_its_name(ask):
    model = ["real v = mu;", "v ~ normal(0, 1);", "s ~ lognormal(0, 1);", "y ~ normal(v, 1);"]
    where, what = ask("v", *model, generated="real v = square(s);")
    assert where == "It comes from line 10, `v = square(s)`, and line 7, `s ~ lognormal(0, 1)`"
    assert what.startswith("Look for a definition of `v`")


@pytest.mark.parametrize("variable", [None, "not_in_the_program"])
def test_with_no_variable_the_likelihood_is_named(ask, variable):
    assert ask(variable, "s ~ gamma(2, 3);", LIKELIHOOD) == [
        "The outcomes are modelled at line 6, `y ~ normal(mu, s)`",
        "Look for a likelihood that differs from the simulator's",
    ]


def test_an_included_file_is_named_and_does_not_shift_other_lines(ask, tmp_path):
    (tmp_path / "priors.stan").write_text("// Priors\n\nmu ~ normal(0, 1);\n")
    assert ask("mu", "#include priors.stan", LIKELIHOOD)[0] == (
        "It appears at line 3 of priors.stan, `mu ~ normal(0, 1)`, and line 6, `y ~ normal(mu, s)`"
    )


def test_sentences_stay_short(ask):
    long = f"exp({{s, {' + '.join(['s'] * 300)}}}) ~ gamma(2, 3);"
    where, what = ask("s", *[long] * 6, LIKELIHOOD)
    assert "...`" in where
    assert "`exp({s, " in what
    assert max(len(where), len(what)) <= MAX_LENGTH
    assert ask("mu", *[LIKELIHOOD] * 6)[0].count("line") == 4


def test_numpy_is_named_only_for_a_python_simulator():
    path = ROOT / "stan/faults/gamma_scale_as_rate.stan"
    assert "NumPy's takes a scale" in suspects(entry(path), "scale", 0, ["y"])[1]
    assert "NumPy" not in suspects(entry(path, simulator=str(path)), "scale", 0, ["y"])[1]


def test_a_program_that_cannot_be_parsed_gives_nothing(ask):
    assert ask("mu", "mu ~~ normal(0, 1);") == []
