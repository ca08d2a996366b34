"""The commands that run CmdStan and the reading of its files, against CmdStanPy."""

import json
import subprocess
import sys

import cmdstanpy
import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from sbcflow.algorithms import resolve
from sbcflow.algorithms.method import Problem
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed, MachineError, UserError
from sbcflow.models.opening import open_model
from sbcflow.models.stan.cmdstan import csv_files

DATA, SEED, DRAWS = {"N": 8, "y": [0, 9, 7, 0, 0, 1, 8, 11]}, 7, 200
BFGS = {"init_alpha": 0.01, "tol_obj": 1e-9, "tol_rel_obj": 1e5, "tol_grad": 1e-6}
BFGS |= {"tol_rel_grad": 1e9, "tol_param": 1e-7, "history_size": 2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    simulator = ROOT / "scripts" / "simulators" / "hmm_poisson.py"
    entry = ModelEntry(stan=str(ROOT / "stan" / "hmm_poisson.stan"), simulator=str(simulator))
    model = open_model(entry, tmp_path_factory.mktemp("programs"))
    model.program.make()
    return model


@pytest.fixture
def fit(model, tmp_path):
    def with_settings(method, **settings):
        algorithm = resolve("a", {"method": method, **settings}, 20)
        draws = algorithm.settings.fixed_draws() or DRAWS
        problem = Problem(model.bind(DATA, tmp_path), draws, None)
        return algorithm.method.fit(problem, algorithm.settings, SEED)

    return with_settings


@pytest.fixture
def theirs(model, tmp_path):
    def call(function, **settings):
        common = {"data": DATA, "seed": SEED, "sig_figs": 17, "output_dir": tmp_path / "theirs"}
        program = cmdstanpy.CmdStanModel(exe_file=model.program.path)
        return getattr(program, function)(**common, **settings)

    with cmdstanpy.disable_logging():
        yield call


def assert_same(ours, columns, draws):
    first = len(columns) - len(ours.names)
    assert ours.names == tuple(name for name in columns if not name.endswith("__"))
    np.testing.assert_equal(ours.values, draws[..., first:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"chains": 1, "thin": 3, "metric": "dense", "max_treedepth": 2, "inits": 0.5},
        {"parallel_chains": 2, "inits": {"mu_signal": 8}, "metric": "unit_e", "adapt_delta": 0.95},
        {"adapt_init_phase": 10, "adapt_metric_window": 20, "adapt_step_size": 30},
        {"adapt_engaged": False, "iter_warmup": 0, "step_size": 0.2, "inv_metric": [2.0] * 5},
        {"inv_metric": (np.eye(5) + 0.1).tolist()},
    ],
)
def test_nuts_gives_cmdstanpys_draws(fit, theirs, settings):
    settings = {"iter_warmup": 160, "iter_sampling": 100} | settings
    ours = fit("nuts", **settings)
    if "inv_metric" in settings:
        settings["inv_metric"] = np.array(settings["inv_metric"])
    result = theirs("sample", **settings, save_warmup=True, show_progress=False)
    assert_same(ours, result.column_names, result.draws().swapaxes(0, 1))
    steps = result.draws(inc_warmup=True)[..., result.column_names.index("n_leapfrog__")]
    assert ours.diagnostics["gradients"] == steps.sum() * settings.get("thin", 1)
    energy = result.draws()[..., result.column_names.index("energy__")]
    np.testing.assert_equal(ours.sampler["energy"], energy.T)


@pytest.mark.slow
def test_files_of_settings_work_as_their_values_do(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inits, metric = {"mu_signal": 8.0}, (np.eye(5) + 0.1).tolist()
    (tmp_path / "2024.json").write_text(json.dumps(inits))  # not a range of ±2024
    (tmp_path / "metric.json").write_text(json.dumps({"inv_metric": metric}))
    named = fit("nuts", iter_warmup=150, inits="2024.json", inv_metric="metric.json")
    direct = fit("nuts", iter_warmup=150, inits=inits, inv_metric=metric)
    np.testing.assert_equal(named.values, direct.values)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algorithm": "fullrank", "iter": 300, "adapt_iter": 20, "tol_rel_obj": 1e-4, "inits": 1},
        {"grad_samples": 2, "elbo_samples": 30, "eval_elbo": 40, "inits": {"mu_signal": 8}},
    ],
)
def test_advi_gives_cmdstanpys_draws(fit, theirs, settings):
    result = theirs("variational", **settings, draws=DRAWS, require_converged=False)
    assert_same(fit("advi", **settings), result.column_names, result.variational_sample)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("jacobian", "search"),
    [
        (True, {"algorithm": "lbfgs", **BFGS}),
        (False, {}),
        (True, {"algorithm": "bfgs", "iter": 99}),
    ],
)
def test_laplace_gives_cmdstanpys_draws(fit, theirs, jacobian, search):
    result = theirs("laplace_sample", jacobian=jacobian, opt_args=search, draws=DRAWS)
    ours = fit("laplace", jacobian=jacobian, opt_args=search)
    assert_same(ours, result.column_names, result.draws())


@pytest.mark.slow
def test_a_search_that_reaches_its_cap_fails_unless_that_is_allowed(fit):
    search = {"iter": 6}
    with pytest.raises(FitFailed, match="did not converge"):
        fit("laplace", opt_args=search)
    ours = fit("laplace", opt_args=search | {"require_converged": False})
    assert ours.trouble == "The optimiser did not converge."


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"num_single_draws": 300, "num_paths": 3, "num_elbo_draws": 10, **BFGS},
        {"num_single_draws": DRAWS, "psis_resample": False, "max_lbfgs_iters": 5, "inits": 1},
        {"num_paths": 1},
    ],
)
def test_pathfinder_gives_cmdstanpys_draws(fit, theirs, settings):
    result = theirs("pathfinder", **settings, draws=DRAWS)
    order = np.argsort(result.method_variables()["path__"], kind="stable")
    assert_same(fit("pathfinder", **settings), result.column_names, result.draws()[order])


@pytest.mark.slow
def test_pathfinders_threads_need_a_program_built_for_them(fit):
    with pytest.raises(UserError, match="STAN_THREADS"):
        fit("pathfinder", num_threads=2)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2)))
def test_any_double_survives_a_table(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    header = ",".join(f"x.{i + 1}" for i in range(rows.shape[1]))
    csv_files.write_table(path, header, rows)
    np.testing.assert_equal(np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2), rows)
    np.savetxt(path, rows, "%.17g", ",", header=header, comments="")
    np.testing.assert_equal(csv_files.Output(path, path).table().rows, rows)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_table_is_the_same_in_pieces_of_any_size(tmp_path, monkeypatch, size):
    monkeypatch.setattr(csv_files, "_BYTES_AT_ONCE", size)
    path = tmp_path / "table.csv"
    path.write_text("# a\nlp__,z.2.real,p.1:2.3.4\n1, -nan,+inf\n# 1, 2\n#\n4,5e-324,-inf\n# end\n")
    table = (output := csv_files.Output(path, path)).table()
    assert table.variables()[0] == ("z[2].real", "p[1].2[3,4]")
    np.testing.assert_equal(table.rows, [[1, np.nan, np.inf], [4, 5e-324, -np.inf]])
    assert output.comments == b"# 1, 2\n#\n# end\n"


@pytest.mark.parametrize("rows", ["1,2\n3\n", "1\n2\n", "1,2,3,4\n", "1,x\n", "1,\n"])
def test_a_damaged_table_is_never_read_as_draws(tmp_path, rows):
    (path := tmp_path / "table.csv").write_text(f"a,b\n{rows}")
    with pytest.raises(FitFailed, match="unreadable"):
        csv_files.Output(path, path).table()


def test_a_table_that_was_cut_short_is_the_machines_fault(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b\n1,2\n3,4.1")
    with pytest.raises(MachineError, match="cut short"):
        csv_files.Output(path, path).table()


def test_a_table_with_no_rows_fails_with_the_consoles_reason(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b\n")
    console = "Exception initializing step size.\nPosterior is improper. Please check your model.\n"
    (tmp_path / "console").write_text(console + "Iteration: 2000 / 2000\n")
    with pytest.raises(FitFailed, match="step size. Posterior is improper"):
        csv_files.Output(path, tmp_path / "console").table()


@pytest.mark.slow
def test_a_fit_job_does_without_the_slow_imports():
    modules = "workflow.jobs.fit", "models.stan.model", "stats.chains"
    code = (
        "".join(f"import sbcflow.{name}; " for name in modules) + "import sys; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"arviz_stats", "cmdstanpy", "pandas", "scipy.stats"}.isdisjoint(loaded)
