"""The model check's chains and verdicts. Those in stanli need nothing compiled."""

import re
from contextlib import chdir

import numpy as np
import pytest
from helpers import POISSON, ROOT, assert_share
from scipy import stats

from sbcflow.config.read import read_config
from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import UserError
from sbcflow.fit.watch import Watch
from sbcflow.interface.first_look import judge
from sbcflow.models.stan import chain, chain_tuning
from sbcflow.models.stan.model import StanModel
from sbcflow.stats.drift import dilution

FAULTS = read_config(ROOT / "config" / "faults.yaml")
SIZES = {name: block["N"] for block in FAULTS["grid"][1:] for name in block["models"]}
LOCATION = """
def simulate(rng, N):
    mu = rng.normal()
    return {"mu": mu}, {"N": N, "y": rng.normal(mu, 1, N), "x": rng.normal(size=(N, 2)), **MORE}
MORE = {}
"""


def checked(project, simulations=True):
    """The project's one model check, made in this process."""
    project.config["model_check"] = simulations
    project.block["algorithms"] = "nuts"
    layout = project.layout()
    with chdir(project.folder):
        return judge(layout, *layout.plan.model_checks, Watch(None))


def with_fault(project, name, has_log_likelihood=True):
    entry = FAULTS["models"][name]
    module = entry["simulator"].rpartition("/")[2].removesuffix(".py")
    project.write(
        "simulator.py",
        f"import sys; sys.path.append('{ROOT}/scripts/simulators')\n"
        f"from {module} import *\nfrom {module} import simulate\n"
        + ("" if has_log_likelihood else "del log_likelihood"),
    )
    project.model |= entry | {"stan": str(ROOT / entry["stan"]), "simulator": "simulator.py"}
    project.block |= {"N": SIZES[name], "simulations": 500}
    return project


def with_program(project, model, data="int N; vector[N] y;", parameters="real mu;"):
    project.write(
        "m.stan", f"data {{ {data} }}\nparameters {{ {parameters} }}\nmodel {{ {model} }}"
    )
    project.write("simulator.py", LOCATION)
    project.model["stan"], project.block["N"] = str(project.folder / "m.stan"), 20
    return project


@pytest.mark.slow
@pytest.mark.parametrize("has_log_likelihood", [True, False])
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("scale_as_rate", "disagree: .* is drawn .*line 13.*a scale used as a rate"),
        ("no_jacobian", "disagree: sigma is drawn upwards.*line 12.*a missing Jacobian"),
        ("heavy_tails", "disagree: sigma is drawn upwards"),
        ("skips_first", r"program never uses y\[1,1\] to y\[1,2\]\."),
        ("prior_only", "program never uses y, nor any other data"),
    ],
)
def test_each_planted_fault_is_found(project, name, said, has_log_likelihood):
    check = checked(with_fault(project, name, has_log_likelihood))
    assert re.search(said, check.row["reading"])
    is_only_unused = "never uses" in said and not has_log_likelihood
    assert check.verdict == ("inconclusive" if is_only_unused else "fail")
    assert check.finding.fault


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pairs", "gamma", "normal", "large_mean", "student_t"])
def test_each_correct_twin_passes(project, name):
    check = checked(with_fault(project, name))
    assert (check.verdict, check.row["simulations"], check.finding.fault) == ("pass", 500, "")
    assert {"log_likelihood", "log_density"} < set(check.chains.tested.quantity)


@pytest.mark.slow
def test_a_mixture_whose_labels_switch_passes_and_a_wrong_log_mix_stops_early(project):
    project.block["N"] = 20
    check = checked(project.use_program("mixture"))
    assert check.verdict == "pass"
    assert {"first", "larger"} < set(check.chains.tested.quantity)
    row = checked(project.use_program("mixture", whole=1)).row
    assert (row["verdict"], row["simulations"] < 50) == ("fail", True)
    assert "log_mix" in row["reading"]


def scale_the_step(monkeypatch, factor):
    tuned = chain_tuning.by_gradients

    def spoilt(*arguments):
        settings = tuned(*arguments)
        return settings.model_copy(update={"step_size": factor * settings.step_size})

    monkeypatch.setattr(chain_tuning, "by_gradients", spoilt)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 3, 1e3, 1e-5])
def test_ranks_are_uniform_for_each_constraint_however_bad_the_chain(project, monkeypatch, factor):
    scale_the_step(monkeypatch, factor)
    check = checked(project.use_program("constrained", K=2), 200)
    assert check.chains.fits_ok == 200
    assert check.chains.rejected.empty
    if factor != 1e3:  # with which every quantity ties with its truth
        assert {"shares[1]", "steps[2]", "L[3,2]", "u[1,1]"} < set(check.chains.tested.quantity)
    if factor != 3:  # a chain that goes nowhere is no evidence
        assert check.verdict == ("pass" if factor == 1 else "inconclusive")


def test_a_chain_that_stays_put_ties_with_the_truth_in_its_own_log_density(project, monkeypatch):
    scale_the_step(monkeypatch, 1e6)
    project.model |= POISSON
    ranked = checked(project, 20).chains.ranked
    assert (ranked.ties[:, ranked.quantities.index("log_density")] == ranked.max_rank).all()


def bound_to(project, data):
    project.block["algorithms"] = "nuts"
    model = StanModel(project.layout().plan.study.models["m"], project.folder)
    return model.on_fast_engine(NutsSettings()).bind(data, project.folder)


def test_a_chains_own_densities_are_those_of_its_rows(project):
    with_program(project, "mu ~ std_normal(); y ~ normal(mu, 1);")
    bound = bound_to(project, {"N": 2, "y": np.array([1.0, 2.0])})
    for steps in ((0, 5), (3, 2), (5, 0)):
        found = bound.chain_through({"mu": 0.25}, steps, {}, 1)
        assert (len(found.rows), found.rows[steps[0], 0]) == (6, 0.25)
        assert found.find_log_density() == pytest.approx(
            bound.log_density(found.names, found.rows, 1)
        )


def test_tuning_finds_the_scales_of_parameters_that_are_far_apart(project):
    model = "mu ~ normal(50, 0.001); nu ~ normal(0, 1000); y ~ std_normal();"
    bound = bound_to(
        with_program(project, model, parameters="real mu, nu;"), {"N": 1, "y": np.zeros(1)}
    )
    for seed in range(5):
        settings = chain_tuning.by_gradients(bound, bound.stanli, {}, seed)
        assert settings.inv_metric == pytest.approx([1e-6, 1e6], rel=0.01)


RANDOM_PRIOR_MEAN = """
data { int N; vector[N] y; }
transformed data { real centre = normal_rng(0, 1000); }
parameters { real mu; }
model { mu ~ normal(centre, 1); }
generated quantities { real used = centre; }
"""


@pytest.mark.parametrize("engine", ["stanli", pytest.param("cmdstan", marks=pytest.mark.slow)])
def test_both_arms_of_a_chain_have_the_same_random_transformed_data(project, engine):
    with_program(project, "").write("m.stan", RANDOM_PRIOR_MEAN)
    project.model["engine"] = engine
    bound = bound_to(project, {"N": 1, "y": np.zeros(1)})
    if engine == "cmdstan":
        bound.model.program.make()
    found = bound.chain_through({"mu": 0.0}, (3, 2), {}, 1)
    assert len(found.rows) == 6
    assert len(np.unique(found.only(["used"]).rows)) == 1


def test_each_unit_vector_starts_at_the_radius_of_a_standard_normal_vector():
    def point_of(values):
        return np.hstack([values["a"], np.ravel(values["u"])])

    start = {"a": 5.0, "u": np.array([[0.6, 0, 0.8], [0, -1, 0]])}
    points = np.array([chain._with_random_radii(point_of, start, ["u"], i) for i in range(500)])
    radii = np.linalg.norm(vectors := points[:, 1:].reshape(-1, 2, 3), axis=2)
    assert (points[:, 0] == 5).all()
    assert np.allclose(vectors / radii[..., None], start["u"])
    assert stats.kstest(radii.ravel(), stats.chi(3).cdf).pvalue > 1e-4


@pytest.mark.slow
def test_the_bias_that_a_pass_could_have_missed_is_found_four_times_in_five(project):
    with_program(project, "mu ~ std_normal(); y ~ normal(mu, 1);").block["N"] = 3
    bias = float(re.search(r"a bias under (\S+) sd", checked(project).row["reading"])[1])
    project.write("simulator.py", LOCATION.replace('{"mu": mu}', f'{{"mu": mu + {bias} / 2}}'))
    found = 0
    for project.config["seed"] in range(25):
        found += checked(project).verdict == "fail"
    assert_share(found, 25, 0.8)


@pytest.mark.parametrize(
    ("model", "size", "unused"),
    [
        ("y[1 : 10] ~ normal(mu, 1);", 20, "y[11] to y[20]."),
        ("y[2 : N - 1] ~ normal(mu, 1);", 400, "y[1], y[400]."),
        (
            "y ~ normal(mu, 1); mu ~ normal(0.001 * x[ : , 1], 99);",
            4,
            "x[1,2], x[2,2], x[3,2], x[4,2].",
        ),
        ("y ~ std_normal();", 5, "x, y, nor any other data that vary."),
    ],
)
def test_unused_data_are_named_and_give_no_pass(project, model, size, unused):
    with_program(project, f"mu ~ std_normal(); {model}", "int N; vector[N] y; matrix[N, 2] x;")
    project.block["N"] = size
    check = checked(project, 20)
    assert check.row["reading"].startswith(f"the program never uses {unused}")
    assert check.verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "for (n in 1 : N) if (x[n, 1] > 1 && x[n, 2] > -1) y[n] ~ normal(mu, 1);",
        "max(y) ~ normal(mu, 1);",
        "y ~ normal(mu, 1);",
    ],
)
def test_data_that_matter_only_now_and_then_or_only_for_predictions_are_no_fault(project, model):
    with_program(project, f"mu ~ std_normal(); {model}", "int N; vector[N] y; matrix[N, 2] x;")
    usage = checked(project).usage
    assert "y" in usage.used
    assert usage.unused_in_error([]) == []


OF_ANY_SIZE = """
def simulate(rng, N):
    mu, size = rng.normal(), int(rng.integers(3, 9))
    return {"mu": mu}, {"N": size, "y": rng.normal(mu, 1, size)}
"""


@pytest.mark.parametrize(
    ("model", "unused"),
    [
        ("y ~ normal(mu, 1);", []),
        ("max(y) ~ normal(mu, 1);", []),
        ("y[2 : N] ~ normal(mu, 1);", ["y[1]"]),
        ("y[1 : min(N, 6)] ~ normal(mu, 1);", ["y[7] to y[8]"]),
        ("y[1 : N - 1] ~ normal(mu, 1);", ["y[8]", "the last element of y"]),
        ("", ["N", "y"]),
    ],
)
def test_unused_data_are_found_where_the_sizes_vary(project, model, unused):
    with_program(project, f"mu ~ std_normal(); {model}").write("simulator.py", OF_ANY_SIZE)
    assert checked(project, 100).usage.unused_in_error([]) == unused


@pytest.mark.slow
def test_data_that_are_listed_as_unused_may_be(project):
    with_program(project, "mu ~ std_normal(); y[1 : 10] ~ normal(mu, 1);").model["unused"] = "y"
    assert checked(project).verdict == "pass"
    project.model["unused"] = "why"
    with pytest.raises(UserError, match="models.m.unused: unknown variable 'why'"):
        checked(project)


def test_a_check_that_cannot_run_says_what_truth_lacks(project):
    parameters = "real mu; real<lower=0> tau; vector[0] none;"
    check = checked(with_program(project, "y ~ normal(mu, tau);", parameters=parameters), 5)
    assert (check.verdict, check.finding.fault) == ("inconclusive", "")
    assert check.row["reading"] == "the check cannot run, since truth lacks tau."


def test_truths_that_the_program_holds_impossible_fail_it(project):
    model = 'if (mu > 0.5) reject("too large"); mu ~ std_normal(); y ~ normal(mu, 1);'
    row = checked(with_program(project, model), 60).row
    assert row["verdict"] == "fail"
    assert re.search(r"disagree: the program holds \d+% of the truths.*too large", row["reading"])


@pytest.mark.slow
def test_truths_that_round_to_a_bound_are_not_held_against_the_model(project):
    with_program(
        project, "p ~ beta(0.03, 0.03); y ~ normal(p, 1);", parameters="real<lower=0, upper=1> p;"
    )
    project.write(
        "simulator.py",
        LOCATION.replace("rng.normal()", "rng.beta(0.03, 0.03)").replace('"mu"', '"p"'),
    )
    check = checked(project, 300)
    assert (check.verdict, check.finding.fault) == ("inconclusive", "")
    assert "lies on a bound" in check.row["reading"]


def test_how_many_simulations_a_check_has(project):
    def sizes(**config):
        project.config |= config
        return list(project.layout().plan.model_checks.values())

    assert sizes(model_check=True) == []  # there is no program
    project.model |= POISSON
    assert sizes() == [200]
    project.block["simulations"] = 700
    assert (sizes(), sizes(model_check=1), sizes(model_check=False)) == ([700], [1], [])
    for wrong in (0, -1, "often", 2.5):
        with pytest.raises(UserError, match="model_check: must be true, false or"):
            sizes(model_check=wrong)


def test_a_slow_chain_is_known_to_show_less():
    assert dilution(2.0, 20) == pytest.approx(1, abs=0.02)
    assert 1 < dilution(1.2, 20) < dilution(0.6, 20) < dilution(0.3, 20) == np.inf
    assert dilution(np.nan, 20) == np.inf
