"""Several seeds of each approximation beside the reference, on the normal model."""

import json

import numpy as np
import pytest
from helpers import NORMAL, method

from sbcflow.core.errors import UserError
from sbcflow.fit.record import Fit
from sbcflow.interface.observed import Observed
from sbcflow.models.draws import Draws
from sbcflow.observed.distances import Distance
from sbcflow.observed.margins import margins_of
from sbcflow.observed.reference import Reference
from sbcflow.observed.seeds import SeededFit
from sbcflow.observed.summary import Summary
from sbcflow.report.figures.margins import forest, marginals
from sbcflow.report.figures.sheet import short_names
from sbcflow.study.colours import looks

# All of a job's fits run in one process, so this counts its seeds.
COUNT_SEEDS = "np.seeds_so_far = seed = getattr(np, 'seeds_so_far', 0) + 1"


@pytest.fixture
def study(project):
    project.write("data.json", json.dumps({"N": 3, "y": [1.0, 2.0, 3.0]}))
    project.model["observed"] = "data.json"
    return project


def observe(project):
    return Observed(project.run_only("observe", "compare").results)


def words(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_a_lucky_first_seed_does_not_pass(study, monkeypatch):
    monkeypatch.setattr(np, "seeds_so_far", 0, raising=False)
    study.use_python(method(f"{COUNT_SEEDS}; bias = -3 * (seed == 3); assert seed != 4"))
    observed = observe(study)
    seeds = observed.seeds.fillna({"distance_check": ""})
    assert list(seeds["distance_check"]) == ["pass", "pass", "fail", "", "pass"]
    assert seeds["wasserstein"].nunique() == 4
    assert seeds["mean_error"][2] == pytest.approx(-3, abs=4 / 1000**0.5)
    assert observed.summary["failed_checks"].item() == "Other seeds"
    for part in (
        "Too far from the reference with 1 of 4 seeds",
        f"Furthest is mu, with a mean {-seeds['mean_error'][2]:.3g} sds too low",
        "The fit failed with 1 of 5 seeds",
        "The reference for m is exact on m (20,000 effective draws, ",
        "It passes its checks",
    ):
        assert part in words(observed.answer())
    for picture in (observed.forest("m"), observed.fit("m", "a").figure("marginals")):
        assert picture.path.with_suffix(".pdf").exists()
    mu = observed.reference("m").tree.posterior["mu"]
    assert mu.size == 20_000
    assert mu.mean() == pytest.approx(1.5, abs=4 * 0.5 / 20_000**0.5)
    assert 'href="m/%40reference/index.html"' in (study.results / "observed/index.html").read_text()

    study.model["seeds"] = 6
    assert observe(study).seeds["wasserstein"][:5].equals(seeds["wasserstein"])
    assert np.seeds_so_far == 6


@pytest.mark.slow
def test_a_reference_that_fails_its_checks_has_a_page_and_measures_nothing(study):
    study.write("stuck.py", method(after="mu[:] = mu[0]"))
    study.config["algorithms"]["stuck"] = {"method": "python", "file": "stuck.py"}
    study.config["models"]["other"] = study.model | {"reference": "stuck"}
    study.use_python(method()).model |= {"reference_model": "other", "seeds": 2}
    observed = observe(study)
    assert observed.seeds["wasserstein"].isna().all()
    assert not observed.references["usable"].any()
    assert "stuck on other. It cannot be trusted" in words(observed.answer())
    assert "Between 2 seeds, the median of mu moves most" in words(observed.answer())
    page = observed.reference("m").folder / "index.html"
    assert "stuck on other, is not used, since it failed its checks" in page.read_text()
    with pytest.raises(UserError, match="unknown model 'n'"):
        observed.forest("n")


@pytest.mark.slow
def test_a_matrix_whose_columns_err_in_opposite_ways_is_caught(study, rng):
    replicate = "def replicate(rng, truth, data): return {'z': rng.normal(size=(40, 3))}"
    study.write("simulator.py", NORMAL + replicate)
    z = rng.normal(size=(40, 3))
    z += [-1, 0, 1] - z.mean(axis=0)
    study.write("data.json", json.dumps({"N": 1, "y": [0], "z": z.tolist()}))
    study.model["reference"] = False
    observed = observe(study)
    tails = observed.predictive.query("check == 'posterior'").set_index("statistic")
    means = tails["tail_probability"][["mean(z)", "mean(z[:,1])", "mean(z[:,2])", "mean(z[:,3])"]]
    np.testing.assert_allclose(means, [0.5, 1, 0.5, 0], atol=4 * 0.5 / 1000**0.5)
    assert "m has no reference" in observed.answer()
    with pytest.raises(UserError, match="m has no reference"):
        observed.reference("m")


def test_the_figures_show_the_worst_dozen_and_mark_a_fit_that_ran_away(rng):
    names = tuple(f"b[{i}]" for i in range(1, 21))
    truth, shifts = rng.normal(size=(2000, 20)), np.append(np.arange(19) / 10, 1e6)
    fitted = Draws(names, truth + shifts)
    table = margins_of(names, truth, names).assign(wasserstein=shifts)
    seeded = SeededFit(1, Fit("ok", "", 1, draws=fitted), Distance({}, table, [], None))
    fit = Summary({"algorithm": "a"}, seeds=[{}], margins=seeded.margins().to_dict("records"))
    reference = Summary({"reference": "r", "usable": True}, margins=table.to_dict("records"))
    densities = marginals("m", [seeded], Reference("r", "", names, truth), "red")
    intervals = forest("m", [fit], reference, looks(["a"]))
    for figure in (densities, intervals):
        assert [axes.get_title().split()[0] for axes in figure.axes] == list(names[:7:-1])
        assert "the 12 of 20 quantities" in " ".join(text.get_text() for text in figure.texts)
        assert figure.axes[0].get_xlim()[1] < 50
    assert [text.get_text() for text in densities.axes[0].texts] == ["1 off the axis"]
    x, density = densities.axes[1].lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.02)
    assert np.average(x, weights=density) == pytest.approx(truth[:, 18].mean() + 1.8, abs=0.03)


def test_a_sweeps_long_names_stay_apart_in_figures():
    names = [f"tuned-tol_rel_obj_{t}-bias_{b}" for t in (0.01, 1e-5) for b in (1, -1)]
    assert list(short_names([*names, "nuts"], 16).values()) == [
        *("tuned 0.01, 1", "tuned 0.01, -1", "tuned 1e-05, 1", "tuned 1e-05, -1", "nuts")
    ]
    alike = [f"first_part_{middle}_and_the_same_ending" for middle in ("x_y", "y_x_y")]
    assert len(set(short_names(alike, 16).values())) == 2
