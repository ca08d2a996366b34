import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, method

from sbcflow.core.errors import UserError


def simulate(body):
    return f"import numpy as np\ndef simulate(rng, N):\n    {body}\nexact_posterior = None\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def simulate(rng, N:", "simulator.py, line 1"),
        ("def exact_posterior(): pass", r"must define simulate\(rng, N\)"),
        ("def simulate(): pass", r"must define exact_posterior\(rng, data, draws\)"),
        (simulate("return 1 / 0"), r"simulation 0: .*ZeroDivisionError.*\n  simulator.py, line 3"),
        (simulate("return {'mu': 1}"), r"must return \(truth, data\)"),
        (simulate("return {'mu': np.random.normal()}, {}"), "two different results for one seed"),
        (simulate("return {'mu': 1}, {'y': 2}"), "same truth and data 100 times"),
        (NORMAL + "def accept(data): return False", "refused 10,000 datasets"),
        (NORMAL + "def log_likelihood(params, data): return 1.0", "one value per draw"),
        (NORMAL + "def quantities(params, data): return params", "'mu', which is ranked already"),
        (
            NORMAL + "def quantities(p, data): return {'d': p['mu'] - p['mu'].cumsum()}",
            "depends on the other draws",
        ),
    ],
)
def test_a_faulty_simulator_gets_a_message(project, source, message):
    project.write("simulator.py", source)
    with pytest.raises(UserError, match=message):
        project.run()


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (method(after="mu = mu[:, None]"), {}, r"shape \(\) in truth, but shape \(1,\) in the fit"),
        (method(after="return {'nu': mu}"), {}, "unknown variable 'mu'.*Available: nu"),
        (method(after="mu = mu[:50]"), {}, "gave 50 draws, but rank_draws is 99"),
        (method(after="return mu"), {}, "must be a dict"),
        (method(), {"bais": 1}, "unknown setting 'bais'. Did you mean 'bias'"),
    ],
)
def test_a_faulty_python_method_stops_the_run_and_stores_nothing(
    project, source, settings, message
):
    with pytest.raises(UserError, match=message):
        project.use_python(source, **settings).run()
    assert project.stored_fits() == 0


@pytest.mark.slow
def test_accept_sees_only_data_and_leaves_the_ranks_uniform(project):
    accept = "def accept(data): return set(data) == {'N', 'y'} and data['y'].mean() > 1"
    project.write("simulator.py", NORMAL + LOG_LIKELIHOOD + accept)
    assert project.use(200, method="exact").run().summary.verdict == "pass"
    assert project.table("ranks").query("quantity == 'mu'").truth.mean() > 1


def test_datasets_are_shared_by_algorithms_and_by_models_with_one_label(project):
    project.use_python(method())
    project.config["models"] |= {"twin": project.model | {"datasets": "m"}, "other": project.model}
    project.block |= {"models": ["m", "twin", "other"], "algorithms": ["exact", "a"]}
    ranks = project.run().table("ranks").query("quantity == 'mu'")
    truth = ranks.pivot(index="sim", columns=["model", "algorithm"], values="truth")
    assert (truth[["m", "twin"]].nunique(axis=1) == 1).all()
    assert (truth["m", "a"] != truth["other", "a"]).all()


def test_a_method_never_shares_the_simulators_stream(project):
    project.use_python(method(after="mu[:] = first", before="first = rng.normal()")).run()
    ranks = project.table("ranks").query("quantity == 'mu'")
    assert (ranks.ties == 0).all()


def test_a_method_that_changes_its_data_changes_nothing_else(project):
    before = project.use_python(method()).run().table("ranks")
    after = project.use_python(method(after="data['y'] += 5")).run().table("ranks")
    assert after.equals(before)


def test_two_modules_of_one_name_are_refused(project):
    project.write("utils.py", "")
    project.write("simulator.py", "import utils" + NORMAL)
    project.write("own/utils.py", "")
    project.write("own/method.py", "import utils" + method())
    with pytest.raises(UserError, match="own/utils.py, but Python would give it"):
        project.use(method="python", file="own/method.py").run()
