"""Files of values as CmdStan reads them, and as R and people write them."""

import numpy as np
import pytest
from helpers import POISSON

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import UserError
from sbcflow.core.records import encode
from sbcflow.core.seeds import Seeds
from sbcflow.core.values.files import dataset_files, read_values
from sbcflow.models.opening import open_model
from sbcflow.models.stan.declared import OUTPUT_BLOCKS, check_truth, conform_data
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulator import Simulator

MATRIX = np.array([[1, 3, 5], [2, 4, 6]])


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def read_dataset(file, tmp_path):
    def read(code, truth, data):
        """The truth and data that a program gets from a folder with one dataset."""
        file("truth/1.json", truth)
        file("data/1.json", data)
        entry = ModelEntry(stan=str(file("m.stan", code)), simulator=str(tmp_path))
        simulator = Simulator(open_model(entry, tmp_path), Functions(entry))
        simulation = simulator.simulate(Seeds(1, "m", None, 0))
        return simulation.truth, simulation.data

    return read


def assert_same(found, wanted):
    """The values, shapes and dtypes agree, so that the fingerprint of a fit would too."""
    assert encode(found) == encode(wanted), found


def declaring(block="inputs", **variables):
    return {name: {} for name in ("inputs", *OUTPUT_BLOCKS)} | {block: variables}


def variable(kind, dimensions=0, text=""):
    return {"type": kind, "dimensions": dimensions, "text": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("3", 3), ("-3L", -3), ("+3l", 3), ("3.", 3.0), ("1e+05", 1e5), ("1e5L", 100_000)],
        *[(".5", 0.5), ("0x1p-1", 0.5), ("TRUE", 1), ("-Inf", -np.inf), ("1-2i", 1 - 2j)],
        ("c(3)", np.array([3])),
        ("c(1, 2.5, Infinity, nan)", np.array([1, 2.5, np.inf, np.nan])),
        ("c(T, FALSE)", np.array([1, 0])),
        ("c(a = 1, `b c` = 2, 4:5)", np.array([1, 2, 4, 5])),
        ("-1:2", np.array([-1, 0, 1, 2])),
        ("3:1", np.array([3, 2, 1])),
        *((empty, np.zeros(0, int)) for empty in ("integer(0)", "integer()", "c()")),
        ("double(2)", np.zeros(2)),
        ("numeric(0)", np.zeros(0)),
        ("structure(integer(0), \n.Dim = c(0, 2))", np.zeros((0, 2), int)),
        ("structure(0.5, dim = 1L)", np.array([0.5])),
        ("structure(1:6, .Dim = 2:3)", MATRIX),
        ('structure(1:6, dim = c(2L, 3L), dimnames = list(NULL, c("a)", "#", "c")))', MATRIX),
        ("structure(1:8, .Dim = c(2, 2, 2))", np.array([[[1, 5], [3, 7]], [[2, 6], [4, 8]]])),
    ],
)
def test_a_value_in_r_dump(file, text, value):
    assert_same(read_values(file("a.R", f"x <- {text}\n")), {"x": value})


def test_every_statement_of_an_r_dump_is_read(file):
    text = "N = 3 # x <- 1\n\"a\" <- 1; 'b'<-2;\n# é\n`c` <-\n  c(1, # one\n 2) T <- 4 # end"
    wanted = {"N": 3, "a": 1, "b": 2, "c": np.array([1, 2]), "T": 4}
    assert_same(read_values(file("a.R", text)), wanted)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('{"x": [Inf, -Inf, "Inf"]}', {"x": np.array([np.inf, -np.inf, np.inf])}),
        ('{"Inf": 1, "_note": "by \\" Inf", "a.b": 2}', {"Inf": 1, "a.b": 2}),
        ('{"x": [true], "y": [], "z": "3"}', {"x": np.array([True]), "y": np.zeros(0), "z": 3.0}),
        ('{"x": 100000000000000000000}', {"x": 1e20}),
        ('{"t": [{"2": [1], "1": 0.5}]}', {"t": [(0.5, np.array([1]))]}),
        ("{}", {}),
    ],
)
def test_values_in_json(file, text, wanted):
    assert_same(read_values(file("a.json", text)), wanted)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"N": 1, "N": 2}', "'N' is set twice"),
        ("a.json", '{"g": ["ctl"]}', r"'g' holds the text 'ctl'.*as.integer\(\)"),
        ("a.json", '{"y": ["1_0"]}', "'y' holds the text '1_0'"),
        ("a.json", '{"y": [1, null]}', "'y' holds null or NA"),
        ("a.json", '{"y": {"0": 1, "1": 2}}', "'y' has the keys 0, 1.*as a list"),
        ("a.json", '{"y": [[1], [1, 2]]}', "'y' is ragged"),
        ("a.json", '{"y": [{"1": 1}, 2]}', "'y' mixes tuples"),
        ("a.json", '[{"y": 1}]', "one variable for each column"),
        ("a.json", '{\n"y": [1,000]}', "line 2: this is not JSON, near .*1,000"),
        ("a.json", "\n", "is empty"),
        ("a.csv", "x,y\n1,2\n", r"not .csv files.*write_stan_json\(\)"),
        ("a.txt", "x,y\n1,2\n", r"near 'x,y'.*write_stan_json\(\)"),
        ("a.R", "N <- 1\nN <- 2", "line 2: 'N' is set twice"),
        ("a.R", "N <- 1\nx <- 0,5", "line 2: expected a variable's name, but found ','"),
        ("a.R", "N <- 1 000", "found '000'"),
        ("a.R", "N <- 3\n- 1", "'N' holds a sum"),
        ("a.R", "y <- c(1, 2", "in 'y', but found the end of the file"),
        ("a.R", "y <- c(1,\nNA_real_)", "line 2: 'y' holds null or NA"),
        ("a.R", "y <- rep(1, 3)", "'y' holds 'rep', not a number"),
        ("a.R", "y <- 0.5:2", "must be of integers"),
        ("a.R", 'g <- structure(1:2, levels = c("a", "b"))', r"factor. Write as.integer\(g\)"),
        ("a.R", "d <- structure(list(x = 1))", "'d' is a list or a data frame"),
        ("a.R", "m <- structure(1:5, .Dim = 2:3)", r"5 values, but .* \(2, 3\) need 6"),
        ("a.R", "y <- 1:2000000000", "over 100,000,000 numbers"),
        ("a.R", "y <- integer(1e12)", "from 0 to 100,000,000"),
        pytest.param("a.R", "y <- " + "c(" * 5000, "'y' is nested over 32", id="deep dump"),
        pytest.param("a.json", '{"y":' + "[" * 99 + "]" * 99 + "}", "nested over 32", id="deep"),
        pytest.param("a.json", '{"y":' + "[" * 200_000, "nested over 32", id="deeper"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause_in_one_line(file, name, text, message):
    with pytest.raises(UserError, match=f"{name}[:,] .*{message}") as error:
        read_values(file(name, text))
    assert "\n" not in str(error.value)


def test_two_files_for_one_dataset_are_refused(file, tmp_path):
    for name in ("truth/1.json", "data/1.json", "data/1.R"):
        file(name, "")
    with pytest.raises(UserError, match="1.R and .*1.json are both '1'"):
        dataset_files(tmp_path)


def test_pairs_are_complex_where_the_program_says_so(read_dataset):
    truth, data = read_dataset(
        """data { complex_vector[1] z; matrix[1, 2] m; tuple(int, complex) t; }
        parameters { complex w; }""",
        '{"w": [1, 2]}',
        '{"z": [[1, "Inf"]], "m": [[1, 2]], "t": {"1": 1.0, "2": [3, 4]}}',
    )
    assert_same(truth, {"w": 1 + 2j})
    z = np.array([complex(1, np.inf)])
    assert_same(data, {"z": z, "m": np.array([[1, 2]]), "t": (1, 3 + 4j)})
    with pytest.raises(UserError, match="'w' is real, but the Stan program declares it complex"):
        check_truth({"w": np.array([1, 2])}, declaring("parameters", w=variable("complex")))


def test_a_tuple_in_r_dump(file):
    values = read_values(file("a.R", "t.1 <- 1; t.2.1 <- c(0.5)"))
    declared = declaring(t=variable([variable("int"), variable([variable("real", 1)])]))
    assert_same(conform_data(values, declared), {"t": (1, (np.array([0.5]),))})


@pytest.mark.parametrize(
    ("truth", "data", "message"),
    [
        ('{"b": 0.25}', '{"N": 1}', r"truth/1.json: 'b' is a single number.* as \[0.25\]; in R"),
        ('{"b": [0.25]}', '{"N": [1]}', "data/1.json: 'N' has shape.*auto_unbox = TRUE"),
        ('{"b": [0.25]}', '{"N": []}', "data/1.json: 'N' has shape.*a single number"),
        ("{}", '{"N": 1}', "truth/1.json: it names no variable"),
    ],
)
def test_a_value_of_the_wrong_form_names_its_file_and_a_remedy(read_dataset, truth, data, message):
    with pytest.raises(UserError, match=message):
        read_dataset("data { int N; } parameters { vector[1] b; }", truth, data)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("matrix[N, K] x", (3, 0)),
        ("array[N - 3] vector<lower=low[1]>[2] x", (0, 2)),
        ("matrix[K > 0 ? N : 0, N] x", (0, 3)),
        ("matrix[sum(n), n[1]] x", (0, 0)),
        ("cov_matrix[K] x", (0, 0)),
    ],
)
def test_a_container_with_no_elements_may_be_left_out(text, shape):
    data = conform_data({"N": 3, "K": 0}, declaring(x=variable("real", 2, text)))
    assert data["x"].shape == shape


@pytest.mark.parametrize("text", ["matrix[N, 2] x", "matrix[N - 1, K ? 0 : N * 2] x"])
def test_a_container_with_elements_may_not_be_left_out(text):
    with pytest.raises(UserError, match="the data lack.*'x'. Did you mean 'X'"):
        conform_data({"N": 3, "K": 0, "X": 1}, declaring(x=variable("real", 2, text)))


@pytest.mark.slow
def test_a_method_on_the_density_reads_inits_as_any_file_of_values(project):
    project.model |= POISSON
    project.write("inits.R", "lambda <- c(1, 2)")
    with pytest.raises(UserError, match=r"inits: 'lambda' has shape \(2,\), not \(\)"):
        project.use(1, method="ehmc", inits="inits.R").run()


@pytest.mark.slow
def test_threads_within_a_chain_need_a_threaded_model(project):
    project.model |= POISSON
    with pytest.raises(UserError, match="threads_per_chain needs .*STAN_THREADS: true"):
        project.use(1, method="nuts", threads_per_chain=2).run()
    assert project.stored_fits() == 0


@pytest.mark.slow
def test_a_folder_with_complex_pairs_and_empty_data_left_out(project):
    project.write(
        "m.stan",
        """
        data { int K; vector[K] unused; complex y; }
        parameters { complex z; }
        model { [get_real(z), get_imag(z)] ~ normal([get_real(y), get_imag(y)], 1); }
        """,
    )
    project.write("made/truth/1.json", '{"z": [0.5, -1]}')
    project.write("made/data/1.R", "K = 0; y = 1+2i")
    project.model |= {"stan": "m.stan", "simulator": "made"}
    del project.block["N"]
    ranks = project.use(1, method="laplace").run().table("ranks").set_index("quantity")
    assert ranks.truth[["z.real", "z.imag"]].tolist() == [0.5, -1]

    project.write("made/truth/1.json", '{"z": 0.5}')
    with pytest.raises(UserError, match=r"made/truth/1.json: 'z' .*\[real, imaginary\]"):
        project.run()


@pytest.mark.slow
def test_fixed_data_of_the_wrong_form_name_their_file(project):
    project.write("simulator.py", "def simulate(rng): return {'lambda': rng.gamma(3)}, {'y': [1]}")
    project.write("fixed.json", '{"N": [1], "y": 0.5}')
    project.model |= {"stan": POISSON["stan"], "data": "fixed.json"}
    del project.block["N"]
    with pytest.raises(UserError, match="fixed.json: 'N' has shape"):
        project.use(1, method="nuts").run()


@pytest.mark.slow
def test_cmdstan_is_given_inits_and_a_metric_from_any_file_of_values(project):
    project.model |= POISSON
    project.write("inits.json", '\ufeff{"lambda": 50}')
    project.write("metric.R", "inv_metric = c(1e-30)")
    still = {"adapt_engaged": False, "iter_warmup": 0, "max_treedepth": 1, "iter_sampling": 25}
    project.use(1, method="nuts", inits="inits.json", inv_metric="metric.R", **still).run()
    np.testing.assert_allclose(project.table("ranks").query("quantity == 'lambda'")["mean"], 50)

    project.write("metric.R", "metric = c(1)")
    with pytest.raises(UserError, match="metric.R: unknown variable 'inv_metric'"):
        project.run()
