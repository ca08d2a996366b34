"""Fits that go wrong on real CmdStan. Some must end in the same way on the default engine."""

import re
from functools import partial

import pytest
from helpers import POISSON

from sbcflow.core.errors import MachineError, UserError
from sbcflow.models.stan.cmdstan import csv_files
from sbcflow.models.stan.cmdstan.console import failure_of
from sbcflow.models.stan.cmdstan.stall import is_stalled

ON_BOTH_ENGINES = pytest.mark.parametrize("trouble", ["cmdstan", "auto"], indirect=True)


@pytest.fixture
def trouble(project, request):
    project.model["engine"] = getattr(request, "param", "cmdstan")
    return partial(project.use_program, "trouble")


def above_all_but_one(trouble):
    """A true value that only one of the first 20 simulations exceeds, and that simulation."""
    truth = trouble().use(method="laplace").run().table("ranks").query("quantity == 'mu'")
    second, first = truth.sort_values("truth").tail(2).itertuples()
    return second.truth, first


@pytest.mark.slow
@ON_BOTH_ENGINES
def test_one_dataset_in_twenty_fails_to_start(trouble):
    limit, worst = above_all_but_one(trouble)
    project = trouble(trouble=2, above=limit).use(method="advi").run()
    (failed,) = project.table("fits").query("status != 'ok'").itertuples()
    assert (failed.sim, failed.status, failed.retries) == (worst.sim, "failed", 2)
    for text in ("19 of 20", "cannot start", f"mu = {worst.truth:.4g}"):
        assert text in project.summary.reading


@pytest.mark.slow
def test_all_twenty_failing_gives_no_verdict_and_a_failed_run_each_time(trouble):
    project = trouble(trouble=2).use(method="nuts")
    for _ in range(2):
        output = project.snakemake(succeeds=False)
        assert re.search(
            r"Error: m, a, N = 5: no verdict: all 20 fits failed.*cannot start", output
        )
        assert "Traceback" not in output
    assert (project.summary.verdict, project.stored_fits()) == ("inconclusive", 20)
    assert "cannot start" in (project.results / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [1, 6])
@ON_BOTH_ENGINES
def test_an_unusable_hessian_is_a_failed_fit(trouble, kind):
    fits = trouble(trouble=kind).use(3, method="laplace", inits={"other": 0}).run().table("fits")
    assert (fits.status == "failed").all()
    assert (fits.retries == 2).all()
    assert fits.message.str.contains("Hessian").all()


@pytest.mark.slow
def test_a_subnormal_number_at_the_mode_is_not_held_against_laplace(trouble):
    plain = trouble().use(2, method="laplace").run().table("ranks")
    assert trouble(trouble=8).run().table("ranks")["rank"].equals(plain["rank"])


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
@ON_BOTH_ENGINES
def test_one_of_four_chains_dying_is_a_failed_fit(trouble, threads):
    # Chains that hardly move die only if they start in the deadly quadrant.
    still = {"adapt_engaged": False, "step_size": 1e-9, "max_treedepth": 1, "iter_warmup": 0}
    project = trouble(trouble=5).use(method="nuts", iter_sampling=25, threads=threads, **still)
    fits = project.run().table("fits")
    assert set(fits.status) == {"ok", "failed"}
    assert fits.query("status == 'failed'").message.str.contains("died").all()


@pytest.mark.slow
@ON_BOTH_ENGINES
def test_data_outside_the_declared_bounds_are_named_and_not_retried(trouble):
    fits = trouble(trouble=-1, above=0).use(method="advi").run().table("fits")
    failed = fits.query("status == 'failed'")
    assert 0 < len(failed) < 20
    assert (failed.retries == 0).all()
    pattern = r"trouble is -1, but must be greater.*Check the prior.*simulation \d+ \(truth: mu = "
    assert failed.message.str.contains(pattern).all()


@pytest.mark.slow
def test_a_fit_that_would_run_for_ever_is_cut_off_and_retried_when_the_timeout_rises(trouble):
    limit, worst = above_all_but_one(trouble)
    project = trouble(trouble=3, above=limit).use(method="advi")
    project.config["timeout"] = 2
    project.snakemake("tables")
    fits = project.table("fits")
    assert fits.query("status != 'ok'")[["sim", "status", "seconds"]].values.tolist() == [
        [worst.sim, "timeout", 2]
    ]
    assert not project.processes()

    stored = project.stored_fits()
    project.config["timeout"] = 3
    project.snakemake("tables")
    assert project.stored_fits() == stored + 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["laplace", "pathfinder"])
def test_an_endless_line_search_is_ended_with_no_timeout_set(trouble, method):
    project = trouble(trouble=4).use(1, method=method, tries=1, inits={"mu": 60, "other": 0.5})
    assert "endless loop" in project.run().table("fits").message[0]


def test_slow_iterations_and_silence_after_the_search_are_no_stall():
    search = "Path [1] :Initial log joint density = -3\n" + "     1    -2.5e+00\n" * 9
    assert is_stalled(search, 0.01, 3)
    assert not is_stalled(search, 10, 400)
    assert not is_stalled(search + "Path [1] :Best Iter: [3] ELBO (-4.8)\n", 0.01, 400)
    assert not is_stalled("method = optimize\n", 0.01, 400)


def test_a_crash_is_the_fits_failure_and_a_kill_is_the_machines():
    assert "crashed with SIGSEGV" in str(failure_of(-11, ""))
    assert not isinstance(failure_of(-11, ""), MachineError)
    assert isinstance(failure_of(-9, ""), MachineError)
    assert isinstance(failure_of(1, "Exception: std::bad_alloc"), MachineError)


@pytest.mark.slow
@ON_BOTH_ENGINES
def test_stans_log_lik_catches_a_model_that_ignores_its_data(trouble):
    project = trouble(trouble=7).use(100, method="laplace").run()
    assert project.shapes == {
        "log_likelihood": "too low",
        "mu": "ok",
        "other": "ok",
        "log_density": "ok",
    }
    assert trouble().run().summary.verdict == "pass"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("parameters { real x }", r"(?s)my model.stan does not compile.*line 1"),
        ("model { target += z; }", r"(?s)my model.stan does not compile.*not in scope"),
        ("#include gone.stan\n", "gone.stan"),
    ],
)
def test_a_program_that_does_not_compile_gets_stans_message(project, code, message):
    project.write("my model.stan", code)
    project.model["stan"] = "my model.stan"
    with pytest.raises(UserError, match=message):
        project.use(method="nuts").run()


@pytest.mark.slow
def test_a_missing_compiler_is_named_as_the_cause(project):
    options = {"CXX": "no-such-compiler", "PRECOMPILED_HEADERS": "false"}
    project.model |= POISSON | {"cpp_options": options}
    with pytest.raises(UserError, match=r"(?s)poisson.stan does not compile:\n.*no-such-compiler"):
        project.use(method="nuts").run_only("build")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "lines_after"),
    [
        ("/bin/sh: 1: g++: not found", 1),
        ("m.hpp:3:1: error: 'thrice' was not declared", 9),
        ("ld: cannot find -ltbb", 9),
        ("Semantic error in 'm.stan', line 1", 9),
    ],
)
@pytest.mark.parametrize("step", ["C++ code", "pre-compiled header"])
def test_makes_long_commands_never_hide_why_a_build_failed(
    project, monkeypatch, step, cause, lines_after
):
    command = "g++ -Wno-error" + " -I folder" * 300
    console = [f"--- Compiling {step} ---", command, cause, *["more"] * lines_after]
    project.write("make", "\n".join(["#!/bin/sh", "cat <<'END'", *console, "END", "exit 2"]))
    (project.folder / "make").chmod(0o755)
    monkeypatch.setenv("MAKE", str(project.folder / "make"))
    monkeypatch.setenv("SBCFLOW_CACHE", str(project.folder / "cache"))
    project.model |= POISSON
    with pytest.raises(UserError, match=f"(?s)does not compile:.*{re.escape(cause)}"):
        project.use(method="nuts").run_only("build")


def test_newton_and_the_first_step_of_bfgs_may_be_slow():
    started = "algorithm = {}\nInitial log joint probability = -3\n"
    assert is_stalled(started.format("lbfgs"), 0.01, 60)
    assert not is_stalled(started.format("bfgs"), 0.01, 60)
    assert not is_stalled(started.format("newton"), 0.01, 6000)


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["lbfgs", "newton"])
@ON_BOTH_ENGINES
def test_an_optimiser_that_reaches_its_cap_has_not_converged_in_any_cmdstan(
    trouble, optimiser, monkeypatch
):
    """Before 2.39, CmdStan wrote no column `converged__`."""
    names = csv_files.element_names
    monkeypatch.setattr(
        csv_files, "element_names", lambda header: names(header.replace("converged", "x"))
    )
    search = {"algorithm": optimiser, "require_converged": False}
    project = trouble().use(2, method="laplace", opt_args=search | {"iter": 1})
    assert not project.run().table("fits").converged.any()
    assert project.use(method="laplace", opt_args=search).run().table("fits").converged.all()


@pytest.mark.slow
@ON_BOTH_ENGINES
def test_advi_that_ends_under_its_best_elbo_has_not_reached_its_cap(trouble, monkeypatch):
    warning = "This variational approximation may not have converged to a good optimum.\n"
    console = csv_files.Output.console
    monkeypatch.setattr(csv_files.Output, "console", lambda output: console(output) + warning)
    assert trouble().use(2, method="advi").run().table("fits").converged.all()
    fits = trouble().use(method="advi", iter=100, tol_rel_obj=1e-9).run().table("fits")
    assert fits.message.str.contains("reached its cap").all()
