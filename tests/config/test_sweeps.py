"""A sweep of settings becomes ordinary algorithms."""

from contextlib import chdir

import pytest
from helpers import method

from sbcflow.config.fields import is_safe_name
from sbcflow.config.read import read_config
from sbcflow.core.errors import UserError
from sbcflow.study.plan import Plan

SWEEP = {"tol_rel_obj": [0.01, 0.001], "grad_samples": [1, 10]}


def plan_of(project):
    with chdir(project.folder):
        return Plan(project.config)


def test_each_combination_is_an_algorithm_wherever_the_sweep_is_named(project):
    project.use(method="advi", iter=500, sweep=SWEEP)
    last = "a-tol_rel_obj_0.001-grad_samples_10"
    requests = {last: {"runtime": 9}, "a": {"runtime": 2, "mem_mb": 70}}
    project.config["resources"] = {"algorithms": requests}
    plan = plan_of(project)
    entries = {cell.algorithm: plan.algorithms[cell.algorithm].as_entry() for cell in plan.cells}
    assert entries == {
        f"a-tol_rel_obj_{tolerance}-grad_samples_{samples}": {
            "method": "advi",
            "iter": 500,
            "tol_rel_obj": tolerance,
            "grad_samples": samples,
        }
        for tolerance in (0.01, 0.001)
        for samples in (1, 10)
    }
    lookup = plan.study.resources.lookup
    assert [lookup("runtime", "m", name) for name in entries] == [2, 2, 2, 9]
    assert lookup("mem_mb", "m", last) == 70
    project.config = plan.resolved_config()  # which is what jobs read
    assert plan_of(project).algorithms == plan.algorithms


def test_a_sweep_under_a_built_in_name_keeps_its_settings(project):
    project.config["algorithms"] = {"fullrank": {"sweep": {"psis": [False, True]}}}
    project.block["algorithms"] = "fullrank"
    algorithms = plan_of(project).algorithms
    assert list(algorithms) == ["fullrank-psis_false", "fullrank-psis_true"]
    assert {each.settings.algorithm for each in algorithms.values()} == {"fullrank"}


def test_a_longer_list_fits_only_its_new_values(project):
    project.use_python(method(), 100, sweep={"scale": [1, 0.3]})
    assert project.new_fits() == 200
    project.use_python(method(), sweep={"scale": [3, 1, 0.3]})
    assert project.new_fits() == 100
    verdicts = project.table("summary").set_index("algorithm")["verdict"].to_dict()
    assert verdicts == {"a-scale_3": "fail", "a-scale_1": "pass", "a-scale_0.3": "fail"}
    truths = project.table("ranks").query("quantity == 'mu'").groupby("sim")["truth"]
    assert truths.nunique().eq(1).all()


def test_any_values_give_distinct_safe_names_and_colours(project):
    values = [None, True, 1, -1e20, "", "../x y", [1, 2], {"k": "é"}, "x" * 70, "x" * 71]
    sweep = {"a_setting_with_a_name_of_many_words": values, "steps": list(range(10))}
    plan = plan_of(project.use_python(method(), sweep=sweep))
    assert "a-aswanomw_-1e20-steps_3" in plan.algorithms
    assert all(map(is_safe_name, plan.algorithms))
    assert len({look.colour for look in plan.looks.values()}) == len(plan.cells) == 100


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"sweep": {"iter": 5}}, "a.sweep.iter: should be a list of the values to try, but is 5"),
        ({"sweep": {"iter": []}}, "a.sweep.iter: the list is empty"),
        ({"sweep": {"eta": [1, 2, 1.0]}}, "a.sweep.eta: 1.0 is in the list twice"),
        ({"sweep": ["iter"]}, "a.sweep: should be settings with lists of values"),
        ({"sweep": {}}, "a.sweep: should be settings with lists of values"),
        ({"sweep": {"sweep": [1]}}, "a sweep cannot hold another"),
        ({"sweep": {"itr": [1, 2]}}, "a-itr_1: unknown key 'itr'. Did you mean 'iter'"),
        ({"sweep": {"iter": [1, -2]}}, "a-iter_-2.iter: should be greater than 0"),
        ({"sweep": {"iter": [1, 2]}, "iter": 3}, "a.sweep.iter: it is also set beside `sweep`"),
        ({"sweep": {"iter": [1, "1"]}}, "it would make 'a-iter_1', but another algorithm has"),
        ({"sweep": {"iter": [7]}}, "it would make 'a-iter_7', but another algorithm has"),
        ({"sweep": {"iter": [*range(11)], "eta": [*range(10)]}}, "110 algorithms.*limit is 100"),
        ({"inits": "pathfinder"}, "a.inits: only the method nuts can start from pathfinder"),
    ],
)
def test_a_mistake_is_named(project, entry, message):
    project.use(method="advi", **entry).config["algorithms"]["a-iter_7"] = {"method": "nuts"}
    with pytest.raises(UserError, match=message):
        plan_of(project)


def test_the_reference_can_be_one_algorithm_of_a_sweep_but_not_all(project):
    project.write("data.json", '{"N": 1, "y": [0]}')
    project.use_python(method(), sweep={"scale": [1, 2]})
    project.model |= {"observed": "data.json", "reference": "a"}
    with pytest.raises(UserError, match="reference: 'a' is a sweep.*one of a-scale_1, a-scale_2"):
        plan_of(project)
    project.model["reference"] = "a-scale_1"
    assert [each.name for each in plan_of(project).reference_algorithms("m")] == ["a-scale_1"]


def test_a_swept_number_with_two_meanings_is_refused(tmp_path):
    (tmp_path / "study.yaml").write_text("algorithms: {a: {sweep: {iter: [500, 2.000]}}}")
    with pytest.raises(UserError, match="`2.000` can mean 2 or 2000"):
        read_config(tmp_path / "study.yaml")
