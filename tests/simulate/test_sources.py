import json

import numpy as np
import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, POISSON, STAN, assert_share

from sbcflow.core.errors import UserError
from sbcflow.core.values.files import read_values

EXACT = NORMAL[NORMAL.index("def exact_posterior") :]


@pytest.mark.slow
def test_a_stan_program_as_the_simulator(project):
    project.model |= POISSON | {"simulator": str(STAN / "simulate_counts.stan")}
    project.model |= {"functions": POISSON["simulator"], "options": {"shape": 15}}
    project.use(150, method="exact").run()
    assert project.shapes == dict.fromkeys(["lambda", "log_likelihood", "log_density"], "ok")
    assert project.summary.verdict == "pass"

    project.model["options"] = {"shape": 30}
    project.use(30, method="laplace").snakemake("tables")
    assert project.summary.reading.startswith("too low for lambda")

    project.model["options"] = {"shape": -1}
    with pytest.raises(UserError, match="simulation 0: .*gamma_rng: Shape parameter is -1"):
        project.run()


def test_datasets_made_elsewhere_in_either_format(project, rng):
    truths = rng.normal(size=100)
    for sim, mu in enumerate(truths):
        y = rng.normal(mu, 1, 3).tolist()
        project.write(f"made/truth/{sim}.json", json.dumps({"mu": mu}))
        if sim % 2:
            project.write(f"made/data/{sim}.json", json.dumps({"N": 3, "y": y}))
        else:
            project.write(f"made/data/{sim}.R", f"N <- 3\ny <-\nc({', '.join(map(str, y))})\n")
    project.write("functions.py", EXACT + LOG_LIKELIHOOD)
    project.model |= {"simulator": "made", "functions": "functions.py"}
    with pytest.raises(UserError, match="made elsewhere, so leave out N"):
        project.run()
    del project.block["N"]
    with pytest.raises(UserError, match="holds 100 datasets.*asks for 101"):
        project.use(101, method="exact").run()
    assert project.use(100, method="exact").run().summary.verdict == "pass"
    assert project.table("ranks").query("quantity == 'mu'").truth.tolist() == truths.tolist()

    project.write("made/data/7.json", '{"N": 1, "y": [0]}')
    assert project.run().stored_fits() == 101


def test_files_of_values_read_as_stan_reads_them(tmp_path):
    (tmp_path / "a.json").write_bytes(
        b'\xef\xbb\xbf{"m": [[1, 3, 5],\r\n[2, 4, 6]], "x": "Inf", "t": {"1": 1, "2": [2.5]}}'
    )
    (tmp_path / "a.R").write_bytes(
        b"\xef\xbb\xbfm <-\r\nstructure(c(1,2,3,4,5,6), .Dim = c(2, 3))\r\n"
    )
    values = read_values(tmp_path / "a.json")
    np.testing.assert_equal(values, {"m": [[1, 3, 5], [2, 4, 6]], "x": np.inf, "t": (1, [2.5])})
    np.testing.assert_equal(read_values(tmp_path / "a.R"), {"m": values["m"]})
    (tmp_path / "b.json").write_text('{"N": 3,}')
    with pytest.raises(UserError, match="b.json, line 1: this is not JSON"):
        read_values(tmp_path / "b.json")


@pytest.mark.slow
def test_fixed_data_and_a_model_with_no_size(project):
    project.write("fixed.json", '{"N": 4, "y": [9, 9, 9, 9]}')
    simulate = """
def simulate(rng, data):
    mu = rng.normal()
    return {"mu": mu}, {"y": rng.normal(mu, 1, data["N"])}
"""
    project.write("simulator.py", simulate + EXACT)
    project.model["data"] = "fixed.json"
    del project.block["N"]
    assert " -  pass" in project.use(100, method="exact").snakemake()
    assert project.table("ranks").N.isna().all()
    assert (project.results / "figures" / "m" / "N-" / "a" / "ecdf.png").exists()
    assert (
        "data:image/png" in (project.results / "report.html").read_text().partition("<section")[2]
    )

    project.write("fixed.json", '{"N": 5}')
    assert project.run().stored_fits() == 200


@pytest.mark.slow
def test_redraws_are_counted(project):
    project.write("simulator.py", NORMAL + "def accept(data): return data['y'][0] > 0")
    summary = project.use(300, method="exact").run().summary
    assert_share(300, 300 + summary.redraws, 0.5)
    assert f"accept() refused {summary.redraws / (300 + summary.redraws):.0%}" in summary.reading


def counts(project, truth="{'lambda': rate}", data="{'N': N, 'y': y}", more=""):
    body = f"rate = rng.gamma(15, 0.2); y = rng.poisson(rate, N); return {truth}, {data}"
    project.write("simulator.py", f"def simulate(rng, N):\n    {body}\n{more}")
    project.model["stan"] = POISSON["stan"]
    return project


@pytest.mark.slow
def test_initial_values_can_depend_on_the_data(project):
    still = {"adapt_engaged": False, "step_size": 1e-12, "max_treedepth": 1, "iter_sampling": 25}
    project.use(2, method="nuts", iter_warmup=0, **still)
    for shift in (100, 200):
        inits = f"def inits(rng, data): return {{'lambda': data['N'] + {shift}}}"
        ranks = counts(project, more=inits).run().table("ranks").query("quantity == 'lambda'")
        np.testing.assert_allclose(ranks["mean"], 5 + shift)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": "{'N': N, 'y': y + 0.5}"}, r"'y' holds \d+.5, but .* declares it as int"),
        ({"data": "{'N': N, 'y': y + 2**31}"}, "too large for Stan's int.*Check the prior"),
        ({"data": "{'N': N, 'Y': y}"}, "the data lack.*'y'. Did you mean 'Y'"),
        ({"data": "{'N': N, 'y': y[None]}"}, r"'y' has shape \(1, 5\).*declares 1 dimension"),
        ({"truth": "{'lamda': rate}"}, "Did you mean 'lambda'"),
        ({"truth": "{'lambda': [rate]}"}, "declares a single number"),
    ],
)
def test_what_stan_would_refuse_is_caught_before_any_fit(project, change, message):
    with pytest.raises(UserError, match=f"simulator.py, N = 5, simulation 0: .*{message}"):
        counts(project, **change).use(method="nuts").run()
    assert project.stored_fits() == 0


@pytest.mark.slow
def test_whole_numbers_may_be_reals(project):
    assert (
        counts(project, data="{'N': 1.0 * N, 'y': 1.0 * y}")
        .use(2, method="laplace")
        .run()
        .summary.fits_ok
        == 2
    )
