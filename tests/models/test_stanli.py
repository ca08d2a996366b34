"""The log density in Python: its interface, its check against CmdStan, and users' access to it."""

import re

import numpy as np
import pytest
from helpers import POISSON, ROOT, STAN, density_of, edited_for_stanli

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed, UserError
from sbcflow.models.stan.model import StanModel

COUNTS = {"N": 3, "y": np.array([1, 4, 2])}
TROUBLE = {"stan": str(STAN / "trouble.stan"), "simulator": str(STAN / "trouble.py")}
NORMAL = {"N": 2, "y": [0.5, 1.5], "trouble": 0}


def check(folder, entry, data, *edit):
    """Give CmdStan the program, and stanli the program with an edit."""
    model = StanModel(ModelEntry(**entry), folder)
    model.program.make()
    with edited_for_stanli(*edit):
        return model.bind(data, folder).check_density(seed=1)


def test_it_has_bridgestans_interface_and_counts_every_evaluation(tmp_path):
    density = density_of(tmp_path, (ROOT / "stan/poisson.stan").read_text(), COUNTS)
    point, rate = np.array([0.7]), np.exp(0.7)
    value, slope = 22 * 0.7 - 8 * rate, 22 - 8 * rate  # of Gamma(15 + 7, 5 + 3), with the Jacobian
    assert density.param_names() == ["lambda"]
    assert density.param_constrain(point) == pytest.approx([rate])
    assert density.param_unconstrain(np.array([rate])) == pytest.approx(point)
    assert [density.log_density(point), density.value(point)] == pytest.approx([value] * 2)
    for both in (density.log_density_gradient(point), density.gradient(point)):
        assert np.hstack(both) == pytest.approx([value, slope])
    assert (density.densities, density.gradients) == (4, 2)
    with pytest.raises(RuntimeError, match="jacobian"):
        density.log_density(point, jacobian=False)


def test_draws_have_stans_shapes_and_nan_where_a_block_raises(tmp_path, rng):
    code = """parameters { matrix[2, 3] m; } transformed parameters { real corner = m[1, 3]; }
    generated quantities { real<lower=0> next = m[2, 1]; real noise = normal_rng(0, 1); }"""
    density = density_of(tmp_path, code)
    draws = density.draws(np.arange(6.0) * [[1], [-1], [1]], rng)
    np.testing.assert_equal(draws["m"][0], [[0, 2, 4], [1, 3, 5]])
    np.testing.assert_equal(draws["corner"], [4, -4, 4])
    np.testing.assert_equal(draws["next"], [1, np.nan, 1])
    assert draws["noise"][0] != draws["noise"][2]
    with pytest.raises(ValueError, match=r"shape \(draws, 6\)"):
        density.draws(np.zeros(6), rng)


def test_a_start_keeps_to_inits_and_a_failure_gives_stans_reason(tmp_path, rng):
    code = """parameters { real<lower=0> a; real b; vector[0] none; }
    model { if (a < 50) reject("too small"); }"""
    density = density_of(tmp_path, code)
    assert density.start(rng, {"a": 60, "other": 1})[0] == pytest.approx(np.log(60))
    with pytest.raises(UserError, match=r"inits: 'a' has shape \(2,\), not \(\)"):
        density.start(rng, {"a": [60, 70]})
    assert density.value(np.zeros(2)) == -np.inf
    with pytest.raises(FitFailed, match=r"Initialization failed.*too small"):
        density.start(rng)


@pytest.mark.parametrize(
    ("statement", "keeps"),
    [
        ("target += normal_lpdf(x | 0, 1); // x ~ normal", True),
        ("x ~ normal(0, 1);", False),
        ("target += normal_lupdf(x | 0, 1);", False),
        ("\n#include more.stan", False),
    ],
)
def test_it_knows_whether_constants_are_dropped(tmp_path, statement, keeps):
    (tmp_path / "more.stan").write_text("x ~ normal(0, 1);")
    density = density_of(tmp_path, f"parameters {{ real x; }} model {{ {statement}\n }}")
    assert density.program.keeps_constants == keeps
    assert (density.value(np.zeros(1)) == pytest.approx(-np.log(2 * np.pi) / 2)) == keeps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "data", "edit", "cause"),
    [
        (POISSON, COUNTS, ("gamma(15, 5)", "gamma(15.001, 5)"), "the gradient for lambda"),
        (POISSON, COUNTS, ("<lower=0> lambda", "<lower=0.01> lambda"), "the gradient for lambda"),
        (POISSON, COUNTS, ("y ~", "target += lambda > 1; y ~"), "the log density is"),
        (POISSON, COUNTS, ("y ~", 'if (lambda > 1) reject(""); y ~'), "no finite density"),
        (TROUBLE, NORMAL, ("-0.5 * square", "-0.6 * square"), r"log_lik\[1\] is"),
        (TROUBLE, NORMAL | {"trouble": 2}, ("== 2", "== 9"), "where CmdStan has none"),
    ],
)
def test_a_mismatch_with_cmdstan_is_refused_by_name(tmp_path, entry, data, edit, cause):
    with pytest.raises(UserError, match=rf".stan: stanli.*does not match CmdStan.*{cause}"):
        check(tmp_path, entry, data, *edit)


@pytest.mark.slow
def test_agreement_is_trusted_and_a_dataset_that_both_refuse_settles_nothing(tmp_path):
    assert check(tmp_path, POISSON, COUNTS)
    assert not check(tmp_path, POISSON, COUNTS | {"y": [1, -1, 2]})
    assert check(tmp_path, TROUBLE, NORMAL)
    assert not check(tmp_path, TROUBLE, NORMAL | {"trouble": 2})


@pytest.mark.slow
def test_a_program_that_stanli_cannot_run_is_refused_before_any_fit(project):
    project.use_program("shapes").model["user_header"] = str(STAN / "thrice.hpp")
    project.block["algorithms"] = ["meanfield", "flow"]
    output = project.snakemake(succeeds=False)
    assert re.search(r"m, N = 5: .*shapes.stan: stanli.*cannot run it.*user_header", output)
    assert project.stored_fits() == 0


@pytest.mark.slow
def test_a_wrong_density_stops_the_run_and_gives_no_verdict(project):
    project.model |= POISSON
    refusal = pytest.raises(UserError, match=r"poisson.stan: stanli.*does not match CmdStan")
    with edited_for_stanli("15,", "5,"), refusal:
        project.use(method="svgd").run()
    assert project.stored_fits() == 0


GRID = """
import numpy as np

def fit(rng, data, draws, density, points=400):
    grid = np.linspace(-1, 3, points)
    values = np.array([density.log_density(np.array([x])) for x in grid])
    weights = np.exp(values - values.max())
    chosen = rng.choice(grid, draws, p=weights / weights.sum())
    return density.draws((chosen + rng.uniform(-2, 2, draws) / points)[:, None], rng)
"""


@pytest.mark.slow
def test_a_users_file_that_asks_for_the_density_is_calibrated_and_counted(project):
    project.model |= POISSON
    summary = project.use_python(GRID, 100, points=300, draws=99).run().summary
    assert (summary.verdict, summary.median_densities, summary.median_gradients) == ("pass", 300, 0)


@pytest.mark.parametrize(("argument", "settings"), [("density", {"density": 3}), ("density=3", {})])
def test_a_setting_named_density_stays_the_users_own(project, argument, settings):
    source = f"def fit(rng, data, draws, {argument}): return {{'mu': [density] * draws}}"
    ranks = project.use_python(source, 2, **settings).run().table("ranks")
    assert (ranks.query("quantity == 'mu'")["mean"] == 3).all()


def test_a_file_that_asks_for_the_density_needs_a_stan_program(project):
    with pytest.raises(UserError, match=r"a needs a program"):
        project.use_python(GRID).run()
