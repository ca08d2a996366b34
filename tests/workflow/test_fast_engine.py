"""Whole studies on the fast engine: its ranks, its check, its crashes and its times."""

import os
import time
from contextlib import chdir

import numpy as np
import pytest
from helpers import POISSON, ROOT, edited_for_stanli

import sbcflow
from sbcflow.core.errors import UserError
from sbcflow.models.stan.stanli import watchdog
from sbcflow.models.stan.stanli.binding import Binding
from sbcflow.workflow import jobs
from sbcflow.workflow.batch import rows_so_far

pytestmark = pytest.mark.slow

WRONG_PRIOR = ("15, 5", "150, 5")
# Python runs this as it starts, in every job.
PLANTING = """
import stanli
translate = stanli.stan_to_mir
stanli.stan_to_mir = lambda code: translate(code.replace("15, 5", "150, 5"))
"""


@pytest.fixture
def poisson(project):
    project.model |= POISSON
    return project


def ranks_in_cmdstan(project):
    project.model["engine"] = "cmdstan"
    return project.run().table("ranks")


def supervised(project, verb):
    """Do the cell's job in a child process, which may crash."""
    with chdir(project.folder):
        layout = project.layout()
        (cell,) = layout.plan.cells
        sims = f"0-{layout.plan.cells[cell] - 1}"
        wildcards = {
            "fit": (*map(str, cell), layout.fingerprints.ranks(cell), sims),
            "check_engine": (cell.model, str(cell.N), layout.fingerprints.engine_check(cell)),
        }
        jobs.run_job(layout, lambda: False, verb, *wildcards[verb])


@pytest.mark.parametrize(
    "entry",
    [
        {"method": "nuts", "chains": 1},
        {"method": "advi"},
        {"method": "advi", "algorithm": "fullrank", "psis": True},
        {"method": "laplace"},
        {"method": "laplace", "jacobian": False},
        {"method": "pathfinder", "num_paths": 1},
        {"method": "exact"},
    ],
    ids=str,
)
def test_a_smooth_model_gets_cmdstans_ranks_from_the_same_seeds(poisson, entry):
    fast, fits = poisson.use(40, **entry).run().table("ranks"), poisson.table("fits")
    is_stans = entry["method"] != "exact"
    assert {*fits.engine, poisson.summary.engine} == {"stanli" if is_stans else "python"}
    trusted = ranks_in_cmdstan(poisson)
    assert poisson.summary.engine == ("cmdstan" if is_stans else "python")
    assert fast.quantity.equals(trusted.quantity)
    assert "log_density" in set(fast.quantity)
    assert (fast["rank"] == trusted["rank"]).groupby(fast.sim).all().mean() >= 0.95
    np.testing.assert_allclose(fits.k_hat, poisson.table("fits").k_hat, atol=1e-3)


def test_no_verdict_comes_from_a_wrong_density_even_where_its_fits_had_a_head_start(
    poisson, monkeypatch
):
    # The program is not in this cache, so it compiles while the other core begins to fit.
    monkeypatch.setenv("SBCFLOW_CACHE", str(poisson.folder / "cache"))
    poisson.write("planted/sitecustomize.py", PLANTING)
    monkeypatch.setenv("PYTHONPATH", str(poisson.folder / "planted"), prepend=os.pathsep)
    output = poisson.use(100, method="laplace").snakemake()
    assert "stanli does not match CmdStan: the gradient for lambda" in output
    assert "stanli does not match CmdStan" in (poisson.results / "report.html").read_text()
    assert poisson.stored_fits() == 200  # half of them are stanli's, and count for nothing
    assert (poisson.summary.verdict, poisson.summary.engine) == ("pass", "cmdstan")
    assert "Nothing to be done" in poisson.snakemake()
    assert poisson.table("ranks").equals(ranks_in_cmdstan(poisson))
    assert poisson.stored_fits() == 200


def test_a_head_start_counts_only_once_the_engine_has_passed(poisson):
    layout = poisson.use(30, method="advi").run_only("simulate").layout()
    with chdir(poisson.folder):
        jobs.run_job(layout, lambda: False, "head_start", "m", "a", "5", "0-29")
        assert (poisson.stored_fits(), len(rows_so_far(layout, *layout.plan.cells))) == (30, 0)
        poisson.run_only("build", "check_engine")
        assert len(rows_so_far(layout, *layout.plan.cells)) == 30
    assert poisson.new_fits() == 2  # these are timed in CmdStan


def test_a_mismatch_is_an_error_where_stanli_was_asked_for(poisson):
    poisson.model["engine"] = "stanli"
    refusal = pytest.raises(UserError, match="m, N = 5: stanli does not match CmdStan.*`engine`")
    with edited_for_stanli(*WRONG_PRIOR), refusal:
        poisson.use(method="nuts").run()
    assert poisson.stored_fits() == 0


def test_a_wrong_density_is_not_ranked_for_another_method_either(poisson):
    with edited_for_stanli(*WRONG_PRIOR):
        ranks = poisson.run().table("ranks")
    assert "does not match CmdStan" in poisson.summary.engine_note
    for stored in poisson.results.glob("store/*/*"):
        stored.unlink()
    assert ranks.equals(ranks_in_cmdstan(poisson))


def test_observed_data_are_fitted_in_stanli_only_on_request_and_after_a_check(poisson):
    poisson.write("observed.json", '{"N": 5, "y": [3, 1, 4, 1, 5]}')
    poisson.model |= {"observed": "observed.json", "seeds": 1}
    poisson.use(2, method="advi")
    with edited_for_stanli(*WRONG_PRIOR):
        (in_cmdstan,) = poisson.run_only("build", "observe", "compare").table("observed").k_hat
        poisson.model["engine"] = "stanli"
        with pytest.raises(UserError, match="does not match CmdStan"):
            poisson.run_only("observe")
    (in_stanli,) = poisson.run_only("observe", "compare").table("observed").k_hat
    assert in_stanli == pytest.approx(in_cmdstan, abs=1e-6)
    assert len(list(poisson.results.glob("store/observed/*"))) == 3  # with the exact reference


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("mishap", "timeout", "cause"),
    [(os.abort, None, "SIGABRT"), (spin, None, "It hung"), (lambda: time.sleep(99), 3, "Cut off")],
)
def test_a_crash_or_hang_in_stanli_is_retried_in_cmdstan(
    poisson, monkeypatch, mishap, timeout, cause
):
    poisson.config["timeout"] = timeout
    poisson.use(6, method="advi").run_only("build", "simulate", "check_engine")
    unlucky, serve = poisson.layout().plan.seeds("m", 5, 4).seed("fit", 0), Binding.serve

    def serve_badly(binding, *arguments, **options):
        if binding.seed == unlucky:
            with watchdog.ending_after(0.2):
                mishap()
        return serve(binding, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Binding, "serve", serve_badly)
        supervised(poisson, "fit")
    fits, ranks = poisson.run().table("fits"), poisson.table("ranks")
    assert fits.engine.tolist() == [*["stanli"] * 4, "cmdstan", "stanli"]
    assert set(fits.status) == {"ok"}
    assert cause in fits.engine_note[4]
    assert "1 of 6 fits" in poisson.summary.engine_note
    assert ranks["rank"].equals(ranks_in_cmdstan(poisson)["rank"])


def test_a_search_that_never_ends_in_stanli_counts_only_once_it_does_so_in_cmdstan(project):
    # The loop lies between the start and the mode, where the check does not come upon it.
    project.use_program("trouble").use(1, method="laplace", tries=1, inits={"mu": 60, "other": 0.5})
    project.model["options"] = {"trouble": 4}
    project.run_only("build", "simulate")
    with chdir(project.folder):
        layout = project.layout()
        layout.engine_check(*layout.plan.cells).write_text('{"objection": ""}')
    supervised(project, "fit")
    (fit,) = project.run_only("aggregate").table("fits").itertuples()
    assert (fit.status, fit.engine) == ("failed", "cmdstan")
    assert "endless loop" in fit.message
    assert "It hung" in fit.engine_note


def test_a_crash_during_the_check_sends_the_cell_to_cmdstan(poisson, monkeypatch):
    poisson.use(3, method="laplace").run_only("build", "simulate")
    with monkeypatch.context() as patch:
        patch.setattr(Binding, "densities", lambda *_: os.abort())
        supervised(poisson, "check_engine")
    summary = poisson.run().summary
    assert (summary.engine, summary.fits_ok) == ("cmdstan", 3)
    assert "did not get through its check" in summary.engine_note


def test_inits_for_only_some_parameters_go_to_cmdstan_or_are_refused(project):
    project.use_program("trouble").use(2, method="advi", inits={"mu": 1})
    assert project.run().summary.engine == "cmdstan"
    project.model["engine"] = "stanli"
    for stored in project.results.glob("store/*/*"):
        stored.unlink()
    with pytest.raises(UserError, match="stanli cannot run this.*leave out other"):
        project.run()


def test_an_in_process_cell_is_put_on_cmdstans_scale_by_fits_that_ran_on_both(poisson):
    poisson.block |= {"algorithms": ["meanfield", "pathfinder", "exact"], "simulations": 100}
    summary = poisson.run().table("summary").set_index("algorithm")
    fits = poisson.table("fits").set_index(["algorithm", "sim"])
    assert summary.engine.tolist() == ["stanli", "cmdstan", "python"]
    assert summary.cmdstan_seconds["pathfinder"] == summary.median_seconds["pathfinder"]
    assert np.isnan(summary.cmdstan_seconds["exact"])

    poisson.model["engine"] = "cmdstan"
    assert poisson.new_fits() == 100 - 3
    timed = poisson.table("fits").query("algorithm == 'meanfield' and 0 < sim < 4").seconds
    fast = fits.loc["meanfield"]
    scale = np.median(timed.to_numpy() / fast.seconds.iloc[1:4])
    np.testing.assert_allclose(fast.cmdstan_seconds, fast.seconds * scale)
    assert summary.cmdstan_seconds["meanfield"] == pytest.approx(fast.seconds.median() * scale)


def test_the_hidden_markov_model_runs_in_stanli_and_can_be_inspected_before_any_run(project):
    project.model |= {"stan": str(ROOT / "stan/hmm_poisson.stan"), "engine": "stanli"}
    project.model |= {"simulator": str(ROOT / "scripts/simulators/hmm_poisson.py")}
    project.use(5, method="advi").block["N"] = 30
    with chdir(project.folder):
        fit = sbcflow.inspect(project.config, "m", "a", sim=2)
    assert "method=variational" in (fit.folder / "command.sh").read_text()
    assert set(project.run().table("fits").engine) == {"stanli"}


@pytest.mark.parametrize(
    ("options", "entry"),
    [
        ({}, {"method": "advi"}),
        ({"directions": 0}, {"method": "laplace", "jacobian": False}),
        ({"directions": 0, "K": 2, "limit": 1.5}, {"method": "pathfinder", "num_paths": 1}),
    ],
    ids=str,
)
def test_unit_vectors_empty_parameters_and_refused_draws_are_ranked_as_in_cmdstan(
    project, options, entry
):
    project.use_program("constrained", **options).use(6, **entry)
    fast, fits = project.run().table("ranks"), project.table("fits").query("status == 'ok'")
    assert project.summary.engine == "stanli"
    reasons = fits.query("engine == 'stanli'").nan_reason
    assert "limit" not in options or reasons.str.contains("past the limit").any()
    trusted = ranks_in_cmdstan(project)
    of_density = (each.query("quantity == 'log_density'")["rank"] for each in (fast, trusted))
    np.testing.assert_array_equal(*of_density)


def test_a_users_method_runs_once_and_stanli_is_not_blamed_for_it(poisson):
    source = """
    import os
    def fit(rng, data, draws):
        if data["y"][0] == 1:
            os.abort()
        print("called", file=open("calls.log", "a"))
        return {"lambda": rng.normal(3, 3, draws)}
    """
    poisson.use_python(source, 30).run_only("build", "simulate", "check_engine")
    supervised(poisson, "fit")
    fits = poisson.run_only("aggregate").table("fits")
    assert set(fits.status) == {"ok", "failed"}
    assert fits.engine_note.isna().all()
    assert fits.query("status == 'ok'").nan_reason.str.contains("must be greater").all()
    assert (poisson.folder / "calls.log").read_text().count("called") == sum(fits.status == "ok")
