"""What comes from a PyMC or NumPyro model, and what is refused."""

import re

import numpy as np
import pytest
from embedding import DATA, model_of, source, uncompiled
from scipy import stats

from sbcflow.core.errors import UserError
from sbcflow.core.variables import flatten
from sbcflow.fit.derived import Derived
from sbcflow.models.derivation import PARTS
from sbcflow.observed.scores import _looks_ahead

pytestmark = [pytest.mark.slow, pytest.mark.apart]

LINE = {
    "pymc": """
        a, s = pm.Normal("a", 1, 2), pm.HalfNormal("s", 3)
        pm.Normal("obs", a * data["x"], s, observed=data["y"])
    """,
    "numpyro": """
        a, s = sample("a", dist.Normal(1, 2)), sample("s", dist.HalfNormal(3))
        sample("obs", dist.Normal(a * data["x"], s), obs=data["y"])
    """,
}
TRUTH = {"a": 0.7, "s": 1.3}
NAMES, ROWS = flatten(TRUTH)[0], flatten(TRUTH)[1][None]


def log_lik(data):
    return stats.norm.logpdf(data["y"], 0.7 * data["x"], 1.3)


def log_density(data):
    prior = stats.norm.logpdf(0.7, 1, 2) + stats.halfnorm.logpdf(1.3, scale=3) + np.log(1.3)
    return prior + log_lik(data).sum()


@pytest.mark.parametrize("library", LINE)
@uncompiled()
def test_each_part_is_the_models_own(tmp_path, library):
    model, rng = model_of(tmp_path, library, LINE[library]), np.random.default_rng(1)
    derivation = model.derivation
    assert [derivation.refusal(part) for part in PARTS] == [None] * 4
    assert (model.parameters, model.outcomes, model.assumptions()) == (["a", "s"], ["y"], [])

    truths = [derivation.draw_parameters(rng, DATA) for _ in range(1000)]
    for name, prior in {"a": stats.norm(1, 2), "s": stats.halfnorm(scale=3)}.items():
        assert stats.kstest([truth[name] for truth in truths], prior.cdf).pvalue > 0.001
    drawn = np.array([derivation.replicate(rng, truth, DATA)["y"] for truth in truths])
    a, s = (np.array([[truth[name]] for truth in truths]) for name in "as")
    assert stats.kstest(((drawn - a * DATA["x"]) / s).ravel(), "norm").pvalue > 0.001

    other = DATA | {"y": drawn[0]}
    for data in (DATA, other, other | {"x": DATA["x"] + 1}):
        bound = model.bind(data, tmp_path)
        assert bound.log_density(NAMES, ROWS, 0) == pytest.approx(log_density(data))
        assert bound.derived_log_lik(NAMES, ROWS)[0] == pytest.approx(log_lik(data))
    joined = model.joined().bind(DATA | {"y_new": drawn[0]}, tmp_path)
    both = log_density(DATA) + log_lik(other).sum()
    assert joined.log_density(NAMES, ROWS, 0) == pytest.approx(both)
    assert joined.derived_log_lik(NAMES, ROWS)[0] == pytest.approx(log_lik(other))


@pytest.mark.parametrize("library", LINE)
@uncompiled()
def test_datasets_with_other_covariates_share_what_was_compiled(tmp_path, library):
    body = LINE[library].replace('data["x"]', '(data["x"] - data["x"].mean())')
    model = model_of(tmp_path, library, body, simulator=__file__)
    compiled, rng = set(), np.random.default_rng(1)
    for size in (6, 6, 9, 6, 9):
        data = {"N": size, "x": rng.normal(size=size), "y": rng.normal(size=size)}
        found = model.bind(data, tmp_path).log_density(NAMES, ROWS, 0)
        assert found == pytest.approx(log_density(data | {"x": data["x"] - data["x"].mean()}))
        compiled.add(model.traced(data).compiled)
    assert len(compiled) == 2


@pytest.mark.parametrize(
    ("library", "body"),
    [
        ("pymc", 'pm.Normal("y", pm.Normal("a"), int(data["k"]), observed=data["y"])'),
        (
            "numpyro",
            'sample("y", dist.Normal(sample("a", dist.Normal()), int(data["k"])), obs=data["y"])',
        ),
    ],
)
@uncompiled()
def test_data_that_are_built_into_a_model_are_never_those_of_another_dataset(
    tmp_path, library, body
):
    model = model_of(tmp_path, library, body, simulator=__file__)
    for scale in (2, 3, 2):
        found = model.bind(DATA | {"k": scale}, tmp_path).log_density(("a",), np.zeros((1, 1)), 0)
        assert found == pytest.approx(
            stats.norm.logpdf(0) + stats.norm.logpdf(DATA["y"], 0, scale).sum()
        )


OBSERVE = {
    "pymc": '\npm.Normal("y", a, 1, observed=data["y"])',
    "numpyro": '\nsample("y", dist.Normal(a, 1), obs=data["y"])',
}
A = {"pymc": 'a = pm.Normal("a")\n', "numpyro": 'a = sample("a", dist.Normal())\n'}
ALL, OF_OUTCOMES = set(PARTS), {"replicate", "joined"}


@pytest.mark.parametrize(
    ("library", "body", "refused", "cause"),
    [
        ("pymc", 'a = pm.Flat("a")@', {"prior"}, "a flat prior on 'a'"),
        ("pymc", '$pm.Potential("wall", -a**2)@', {"prior"}, "the Potential 'wall', which forward"),
        ("pymc", '$pm.Potential("more", -((a - data["y"]) ** 2).sum())@', ALL, "Potential 'more'"),
        ("pymc", '$pm.Potential("all", -((a - data["y"]) ** 2).sum())', ALL, "Potential 'all'"),
        (
            "pymc",
            "order = pm.distributions.transforms.ordered\n"
            'a = pm.Normal("a", shape=6, transform=order, initval=np.arange(6.0))@',
            {"prior"},
            "a transform on 'a'",
        ),
        ("pymc", 'a = pm.CustomDist("a", logp=lambda v: -v**2)@', {"prior"}, "cannot be drawn"),
        (
            "pymc",
            '$pm.Normal("y", a * data["y"][:-1], 1, observed=data["y"][1:])',
            OF_OUTCOMES,
            "an outcome, 'y', from which more",
        ),
        (
            "pymc",
            '$y = pm.Data("held", np.arange(5.0))\npm.Normal("z", a * y[::-1], 1, observed=y)',
            OF_OUTCOMES,
            "an outcome, 'z', from which more",
        ),
        (
            "pymc",
            '$x = pm.Normal("x", a, observed=data["x"])\na = pm.Normal("b", x.sum())@',
            ALL,
            "depends on an observed variable",
        ),
        (
            "numpyro",
            'a = sample("a", dist.ImproperUniform(dist.constraints.real, (), ()))@',
            {"prior"},
            "a flat prior on 'a'",
        ),
        ("numpyro", 'a = sample("a", dist.Normal().mask(False))@', {"prior"}, "a mask or a scale"),
        (
            "numpyro",
            '$numpyro.factor("wall", -a**2)@',
            {"prior"},
            "the factor 'wall', which forward",
        ),
        ("numpyro", '$sample("y", dist.Normal(), obs=data["y"] - a)', ALL, "`obs` depends on"),
        (
            "numpyro",
            '$sample("y", dist.Normal(a, data["y"].std()), obs=data["y"])',
            OF_OUTCOMES,
            "an outcome, 'y', from which more",
        ),
        (
            "numpyro",
            '$with numpyro.handlers.scale(scale=2):\n  sample("y", dist.Normal(a), obs=data["y"])',
            {"replicate"},
            "a scale on 'y'",
        ),
        (
            "numpyro",
            '$sample("y", dist.Normal(a * data["x"][:, None]), obs=data["y"])',
            {"replicate"},
            "a distribution of shape (6, 6)",
        ),
        (
            "numpyro",
            "$from numpyro.contrib.control_flow import scan\n"
            'scan(lambda y, o: (sample("y", dist.Normal(a * y), obs=o), None), 0.0, data["y"])',
            {"replicate"},
            "'y' observed within scan()",
        ),
    ],
)
@uncompiled()
def test_what_forward_sampling_would_miss_is_named(tmp_path, library, body, refused, cause):
    body = body.replace("$", A[library]).replace("@", OBSERVE[library])
    derivation = model_of(tmp_path, library, body).derivation
    refusals = {part: str(found) for part in PARTS if (found := derivation.refusal(part))}
    assert refusals.keys() == refused, refusals
    assert all(cause in refusal for refusal in refusals.values()), refusals


@uncompiled()
def test_an_outcome_that_is_transformed_joins_the_data(tmp_path):
    model = model_of(tmp_path, "pymc", A["pymc"] + 'pm.Normal("y", a, observed=np.log(data["y"]))')
    assert model.outcomes == ["y_observed"]
    assert model.given_data["y_observed"] == pytest.approx(np.log(DATA["y"]))
    bound = model.bind(model.given_data | {"y_observed": DATA["x"]}, tmp_path)
    found = bound.derived_log_lik(("a",), np.zeros((1, 1)))[0]
    assert found == pytest.approx(stats.norm.logpdf(DATA["x"]))


@uncompiled()
def test_bambis_priors_stay_as_the_observed_data_made_them_and_its_levels_are_named(tmp_path):
    code = (
        "import bambi, pandas\nmodel = lambda d: bambi.Model('y ~ x + (1|g)', pandas.DataFrame(d))"
    )
    data = '{"x": [1, 3, 2, 5, 4], "y": [2.5, 3, 1, 7, 4], "g": ["a", "b.c", "a", "d", "d"]}'
    model = model_of(tmp_path, "pymc", code, data, whole=True)
    assert not any(map(model.derivation.refusal, PARTS))
    assert "The priors are computed from y" in model.assumptions()[0]
    observed = model.given_data
    names, rows = model.bind(observed, tmp_path).starting_points(1, 0)
    assert "1|g[b.c]" in model.labels(names, observed)

    def prior(data):
        bound = model.bind(data, tmp_path)
        return bound.log_density(names, rows, 0) - bound.derived_log_lik(names, rows).sum()

    assert prior(observed | {"y": observed["y"] * 10}) == pytest.approx(prior(observed))


@uncompiled()
def test_whole_numbers_that_are_written_as_reals_can_be_outcomes(tmp_path):
    code = "import bambi, pandas\n"
    code += "model = lambda d: bambi.Model('y ~ x', pandas.DataFrame(d), family='bernoulli')"
    data = DATA | {"y": np.array([0.0, 1, 1, 0, 1, 0])}
    model = model_of(tmp_path, "pymc", code, data, whole=True)
    assert not any(map(model.derivation.refusal, PARTS))
    assert model.given_data["y"].dtype == int


@pytest.mark.parametrize("centres", [False, True])
@uncompiled()
def test_held_out_data_are_not_scored_by_a_model_that_centres_them_anew(tmp_path, centres):
    code = "import bambi, pandas\n"
    code += (
        f"model = lambda d: bambi.Model('y ~ x', pandas.DataFrame(d), center_predictors={centres})"
    )
    bound = model_of(tmp_path, "pymc", code, whole=True).bind(DATA, tmp_path)
    assert _looks_ahead(Derived(bound, *bound.starting_points(1, 0), 0), Derived.log_lik) == centres


@uncompiled()
def test_plates_name_the_axes_and_the_file_or_the_data_label_them(tmp_path):
    body = """
        with numpyro.plate("row", 2, dim=-2), numpyro.plate("column", 3):
            a = sample("a", dist.Normal())
        sample("y", dist.Normal(a.sum()), obs=data["y"])
    """
    code = source("numpyro", body) + 'coords = {"row": ["top", "bottom"]}'
    model = model_of(tmp_path, "numpyro", code, '{"y": 1.5, "column": ["l", "m", "r"]}', whole=True)
    assert model.labels(("a[2,1]", "b[1]"), model.given_data) == ("a[bottom,l]", "b[1]")


@pytest.mark.parametrize(
    ("library", "body", "message"),
    [
        ("pymc", 'pm.Poisson("k", 3)', "the parameter 'k' is discrete"),
        ("numpyro", 'sample("k", dist.Poisson(3))', "the parameter 'k' is discrete"),
        ("numpyro", 'numpyro.param("w", 1.0)', "'w' is a param site"),
        ("pymc", "return 3", "must return a PyMC or Bambi model, not 3"),
        ("pymc", 'data["z"]', r"raised KeyError: 'z'\n  \S+model.py, line 5, in model: [^\n]*$"),
        (
            "numpyro",
            "dist.Normal(0, 1, 2)",
            r"raised TypeError[^\n]*\n  \S+model.py, line 5[^\n]*$",
        ),
    ],
)
@uncompiled()
def test_a_model_that_cannot_be_fitted_says_why(tmp_path, library, body, message):
    with pytest.raises(UserError) as raised:
        model_of(tmp_path, library, body).given_data  # noqa: B018
    assert re.search(message, str(raised.value)), raised.value
