"""Configs as people type them: each value is read as it was meant, or refused with the cause."""

from contextlib import chdir

import pandas as pd
import pytest

from sbcflow.config.read import read_config, read_overrides
from sbcflow.core.errors import UserError
from sbcflow.study.plan import Plan

STUDY = """\
name: study
models:
  m: {simulator: simulator.py}
algorithms:
  a: {method: nuts}
grid:
  - models: m
    algorithms: exact
    N: 5
    simulations: 20
"""


@pytest.fixture
def plan(project):
    def with_changes(*changes):
        text = STUDY
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        project.write("study.yaml", text)
        with chdir(project.folder):
            return Plan(read_config(project.folder / "study.yaml"))

    return with_changes


def model_with(plan, keys):
    return plan("simulator.py}", f"simulator.py, {keys}}}").study.models["m"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((word, False) for word in ("no", "No", "NO", "off", "oFF", "fAlse", "&name no")),
        *((word, True) for word in ("yes", "Yes", "ON", "True")),
        *[("'no'", "no"), ('"off"', "off"), ("!!str no", "no"), ("y", "y"), ("n", "n")],
        *[("[no, {on: yes}]", [False, {"on": True}]), ("2024-01-31", "2024-01-31")],
        *[("'1,000'", "1,000"), ("[10,20]", [10, 20]), ("[1.000, 0.5]", [1.0, 0.5])],
        *[("[[1,0], [0,1]]", [[1, 0], [0, 1]]), ("1_000", 1000), ("1e-3", 0.001), ("0", 0)],
    ],
)
def test_a_setting_or_option_reaches_the_users_code_as_it_was_meant(plan, typed, meant):
    entry = f"method: python, file: simulator.py, x: {typed}"
    assert repr(plan("method: nuts", entry).algorithms["a"].settings.x) == repr(meant)
    assert repr(model_with(plan, f"options: {{x: {typed}}}").options["x"]) == repr(meant)


@pytest.mark.parametrize("name", ["no", "on", "y", "true", "007", "1.10", "2024_01", "2024-01-31"])
def test_a_name_is_the_text_as_typed(plan, name):
    names = ("study", name, "  m:", f"  {name}:", "  a:", f"  {name}:")
    typed = plan(*names, "models: m", f"models: {name}", "exact", f"[{name}]")
    assert (typed.study.name, typed.cells) == (name, {(name, name, 5): 20})


def test_aliases_and_merges_work_and_each_use_has_its_own_type(plan):
    entries = "a: &base {method: nuts, adapt_engaged: *word}\n  b: {<<: *base, chains: 2}"
    typed = plan("name: study", "name: &word off", "a: {method: nuts}", entries)
    settings = typed.algorithms["b"].settings
    assert (typed.study.name, settings.adapt_engaged, settings.chains) == ("off", False, 2)


@pytest.mark.parametrize("sizes", ["[10,100]", "[10, 100]", "[10,\n      100]", "[1e1, 100.0]"])
def test_sizes_with_one_meaning_are_read(plan, sizes):
    assert plan("N: 5", f"N: {sizes}").study.grid[0].N == [10, 100]


def test_overrides_are_read_as_a_file_is():
    given = {"seed": 2, "algorithms": {"no": {"correct": "no", "tol": "1e-3", "x": ["a b", "y"]}}}
    meant = {"correct": False, "tol": 0.001, "x": ["a b", "y"]}
    assert read_overrides(given) == {"seed": 2, "algorithms": {"no": meant}}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("N: 5", "N: [100, 1,000]", "line 9: `1,000` can be read in two ways"),
        ("N: 5", "N: [100, 12,500]", "`12,500` can be read in two ways"),
        ("N: 5", "N: [1,500]", "`1,500` can be read in two ways"),
        ("N: 5", "N: [10,000]", "`10,000` can be read in two ways"),
        ("N: 5", "N: [1, 000]", "`000` starts with a zero"),
        ("N: 5", "N: 1,000", "`1,000` can be read in two ways"),
        ("N: 5", "N: 1 000", "`1 000` can be read in two ways"),
        ("N: 5", "N: [100, 1.000]", "`1.000` can mean 1 or 1000"),
        ("N: 5", "N: 010", "`010` starts with a zero"),
        ("N: 5", "N: [5, true]", r"grid\[1\].N: cannot be true or false"),
        ("N: 5", "N: 10, 20", r"grid\[1\].N\[1\]: should be a whole number, but is '10, 20'"),
        ("simulations: 20", "simulations: yes", "simulations: cannot be true or false"),
        ("name: study", "name: s\ntimeout: true", "timeout: cannot be true or false"),
        ("nuts", "nuts, inits: false", "a.inits: cannot be true or false"),
        ("nuts", "nuts, step_size: 0,01", "line 5: `0,01` can be read in two ways"),
        (".py}", ".py, options: {tol: 0,5}}", "`0,5` can be read in two ways"),
        (".py}", ".py, options: {sd: [0,5, 1,5]}}", "`0,5` can be read in two ways"),
        (".py}", ".py, options: {tol:0.5}}", "as `key: value`"),
        (".py}", ".py, options: {centred: no\u00a0}}", "holds a no-break space"),
        ("N: 5", "N:\u00a05", "Put plain spaces for the tab or no-break space"),
        ("  m:", "\tm:", "line 3: .*Put plain spaces for the tab"),
        (".py}", ".py, options: {prior: None}}", "Write null"),
        (".py}", ".py, options: {1: 1, '1': 2}}", 'duplicate key "1"'),
        (".py}", ".py, options: {x: !!int one}}", "study.yaml: .*'one'"),
        (".py}", ".py, cpp_options: {stan_threads: 1, STAN_THREADS: 0}}", "set twice"),
        ("name: study", "name: " + "𐐀" * 60, "too many for a file's name"),
        ("  m:", "  M: {simulator: simulator.py}\n  m:", "models: 'M' and 'm' differ only in"),
        ("  a:", "  Exact:", "algorithms: 'Exact' and 'exact' differ only in case"),
        ("  a:", "  \u212b: {method: nuts}\n  \u00c5:", "differ only in case or encoding"),
    ],
)
def test_what_could_be_misread_is_refused_in_one_line(plan, old, new, message):
    with pytest.raises(UserError, match=message) as error:
        plan(old, new)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("inits: init.jsn", r"inits: no file 'init.jsn'\. Paths are relative to .*"),
        ("inits: -1", r"inits: should be greater than or equal to 0, but is -1\."),
        ("inits: [1]", r"inits: should be a number, or keys with values, or text, but is \[1\]\."),
        ("inv_metric: [1, x]", r"inv_metric\[2\]: should be a number, but is 'x'\."),
        ("inv_metric: [[1, x]]", r"inv_metric\[1\]\[2\]: should be a number, but is 'x'\."),
        ("inv_metric: 1", r"inv_metric: should be a list, or text, but is 1\."),
    ],
)
def test_a_value_that_fits_no_member_of_a_union_gets_one_sentence(plan, setting, message):
    with pytest.raises(UserError, match=rf"^algorithms\.a\.{message}$"):
        plan("nuts", f"nuts, {setting}")


def bomb(entry):
    levels = (f"a{i}: &a{i} " + entry.format(", ".join([f"*a{i - 1}"] * 9)) for i in range(1, 12))
    return "\n".join(["a0: &a0 {x: 1}", *levels])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(bomb("[{}]"), "aliases repeat over 200,000", id="aliases"),
        pytest.param(bomb("{{<<: [{}]}}"), "aliases repeat over 200,000", id="merges"),
        pytest.param("a: &a [*a]", "nested over 32 levels", id="a loop"),
        pytest.param("a: " + "[" * 40 + "]" * 40, "nested over 32 levels", id="deep"),
        pytest.param(
            "a: " + "[" * 2000 + "]" * 2000,
            "nested over 32 levels",
            id="deeper",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_config_that_would_fill_the_memory_or_the_stack_is_refused(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(UserError, match=f"study.yaml: .*{message}"):
        read_config(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("stan_threads: true", {"STAN_THREADS": True}),
        ("STAN_THREADS: 'FALSE', stan_mpi: 0", {"STAN_THREADS": False, "STAN_MPI": False}),
        ("STAN_THREADS: 'true', O: 0", {"STAN_THREADS": "true", "O": 0}),
        ("PRECOMPILED_HEADERS: 'false'", {"PRECOMPILED_HEADERS": "false"}),
    ],
)
def test_cpp_options_are_spelt_as_make_needs_them(plan, typed, meant):
    assert repr(model_with(plan, f"cpp_options: {{{typed}}}").cpp_options) == repr(meant)


def test_a_stanc_option_can_be_switched_off_in_words(plan):
    assert model_with(plan, "stanc_options: {O1: 'false'}").stanc_options == {"O1": False}


@pytest.mark.slow
def test_a_name_too_long_for_the_path_of_a_socket(project):
    project.config["name"] = "ж" * 48
    project.snakemake("tables")
    assert len(pd.read_parquet(project.folder / "results" / ("ж" * 48) / "fits.parquet")) == 20
