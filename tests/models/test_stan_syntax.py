"""Reading a Stan program: its tree, its includes, and the questions that are asked of it."""

import random
import subprocess
import sys

import numpy as np
import pytest
from helpers import POISSON, ROOT, STAN

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan.constraints import check_constraints
from sbcflow.models.stan.declared import conform_data
from sbcflow.models.stan.syntax import queries, rewrites
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.source import origin, whole_program
from sbcflow.models.stan.syntax.tree import parse

FORMS = (STAN / "forms.stan").read_text()
REWRITES = [
    rewrites.with_constants,
    rewrites.without_jacobian,
    rewrites.with_definitions,
    rewrites.without_printing,
    rewrites.with_floors,
]


def entry(path):
    return ModelEntry(**POISSON | {"stan": str(path)})


def grouped(node):
    """An expression with a pair of parentheses for each node, to show how it was read."""
    if node.kind in ("variable", "number") or not node.children:
        return node.text or "_"
    return f"({' '.join(map(grouped, node.children))})"


def test_every_bundled_program_is_read():
    paths = [*ROOT.glob("stan/**/*.stan"), *STAN.glob("*.stan")]
    assert len(paths) > 20
    assert all(parse(whole_program(entry(path))).children for path in paths)


@pytest.mark.parametrize(
    ("expression", "reading"),
    [
        ("a - b - c", "((a - b) - c)"),
        ("-a ^ b ^ -c", "(- (a ^ (b ^ (- c))))"),
        ("a .* b .^ 2", "(a .* (b .^ 2))"),
        (r"a * b \ c' + d % e %/% f", r"((a * (b \ (c))) + (d % (e %/% f)))"),
        ("a || b && c == d <= e", "(a || (b && (c == (d <= e))))"),
        ("a ? b : c ? d : e", "(a b (c d e))"),
        ("x[a ? 1 : 2 : 3, , :]", "(x ((a 1 2) 3) _ (_ _))"),
        ("t.1.2 + .1 + .5e-3i + 1_000.", "(((((t .1) .2) + .1) + .5e-3i) + 1_000.)"),
        ("real_part + integral", "(real_part + integral)"),
        ("f_lpdf(y | (a, b), {1}, [])", "(f_lpdf y (a b) (1) [])"),
    ],
)
def test_operators_bind_as_in_stan(expression, reading):
    (assignment,) = parse(f"model {{ x = {expression}; }}").find("assignment")
    assert grouped(assignment.children[-1]) == reading


def test_a_node_knows_its_line_and_text():
    code = """functions { real f(data array[,] real x, tuple(int, vector) t); }
    model { profile("// a") { for (x in xs) if (x) break; else while (1) continue; }
      {1, 2} ~ /* ~
      */ normal(0, 1) T[ , 3]; }"""
    (tilde,) = parse(code).find("tilde")
    assert (tilde.line, tilde.text) == (3, "{1, 2} ~ normal(0, 1) T[ , 3];")
    assert next(parse(code).find("STRING")).text == '"// a"'


@pytest.mark.parametrize("ending", ["x = @; }", "x = = 1; }", "x = 1;"])
def test_what_cannot_be_read_names_its_line(ending):
    with pytest.raises(CannotRewrite, match="^line 2 has syntax that sbcflow cannot read"):
        parse(f"model {{\n{ending}")


def test_a_program_that_cannot_be_read_only_loses_its_checks():
    code = "data { @new vector[0] y; } model { y ~ normal(0, 1); }"
    assert (queries.declarations(code), queries.outcomes(code, ["y"])) == ({}, [])
    assert queries.may_never_end(code)
    assert not queries.may_be_positive("")
    variables = {"y": {"type": "real", "dimensions": 1, "text": ""}}
    assert conform_data({}, {"inputs": variables})["y"].shape == (0,)
    check_constraints({"y": np.array([-1.0])}, {}, variables)


@pytest.mark.slow
def test_importing_builds_no_parser():
    script = "import sys, sbcflow.models.stan.model; sys.exit('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_includes_are_put_in_place_and_lines_lead_back_to_their_files(tmp_path):
    main, outer, inner = (tmp_path / name for name in ("main.stan", "outer.stan", "inner.stan"))
    main.write_text('// #include inner.stan\nmodel { #include "outer.stan" a ~ p();\n b ~ p(); }')
    outer.write_text('#include <inner.stan>\nprint("#include inner.stan"); c ~ p(); // end')
    inner.write_text("\n\nd ~ p();")
    code = whole_program(entry(main))
    found = [(t.text[0], *origin(entry(main), t.line)) for t in parse(code).find("tilde")]
    assert found == [("d", inner, 3), ("c", outer, 2), ("a", main, 2), ("b", main, 3)]
    assert '"#include inner.stan"' in code


@pytest.mark.parametrize(
    ("question", "yes", "no"),
    [
        (queries.drops_constants, "y ~ p();", 'print("~"); // y ~ p();'),
        (queries.drops_constants, "x = reduce_sum(f_lupmf, y, 1);", "x = f_lpmf(y |);"),
        (queries.draws_random_numbers, "x = normal_rng(0, 1);", "/* normal_rng(0, 1) */"),
        (queries.may_never_end, "if (x) while (x) {}", "real meanwhile; // while"),
    ],
)
def test_questions_are_about_code_and_not_comments(question, yes, no):
    assert [question(f"model {{ {body}\n}}") for body in (yes, no)] == [True, False]


def test_each_variable_has_its_own_declaration():
    code = """functions { real f(real a) { int b; return a; } }
    data { array[2] real<lower=0> /* wide */
      a, b; } model { int c; } generated quantities { { int a; } ordered[2] c = [1, 2]'; }"""
    assert queries.declarations(code) == {
        "a": "array[2] real<lower=0> a",
        "b": "array[2] real<lower=0> b",
        "c": "ordered[2] c",
    }


def test_only_a_floor_makes_a_variable_positive():
    texts = ["real<lower=upper_x> a", "positive_ordered[2] a", "real<lower=0, upper=1> a", "real a"]
    assert list(map(queries.may_be_positive, texts)) == [True, True, False, False]


@pytest.mark.parametrize(
    ("transformations", "model", "outcomes"),
    [
        ("", "for (n in 1 : N) y[g[n]] ~ normal(x[n], 1);", ["y"]),
        ("", "target += normal_lpdf(y[2 : ] | x, 1) + poisson_lupmf(g | 1);", ["y", "g"]),
        ("", "log(y) ~ normal(x, 1);", ["y"]),
        ("vector[N] z = log(y[g]) / N / size(x);", "z ~ normal(x, 1);", ["y"]),
        ("vector[N] w, z; w[1] = y[1]; z += w;", "z ~ normal(x, 1);", ["y"]),
        ("vector[N] z = y - x;", "z ~ normal(0, 1);", []),
    ],
)
def test_outcomes_are_the_data_behind_variates(transformations, model, outcomes):
    code = f"""data {{ int N; vector[N] x, y; array[N] int g; }}
    transformed data {{ {transformations} }} model {{ {model} }}"""
    assert queries.outcomes(code, ["N", "x", "y", "g"]) == outcomes


@pytest.mark.parametrize("seed", range(8))
def test_comments_and_line_breaks_change_no_rewrite_and_no_line(seed):
    def words(code):
        return [word.text for word in parse(code).find("NAME", "TYPE", "number", "STRING")]

    def lines(code):
        return [call.line for call in parse(code).find("call") if call.name == "reduce_sum"]

    chance = random.Random(seed)
    gaps = [" ", " ", " ", "\n", " /* ~ ; } */ ", ' // " {\n']
    head, *pieces = FORMS.partition("\n")[2].replace('"states: "', '"states"').split(" ")
    tidy, untidy = FORMS, head + "".join(chance.choice(gaps) + piece for piece in pieces)
    before = untidy.count("\n"), lines(untidy)
    for rewrite in chance.sample(REWRITES, len(REWRITES)):
        tidy, untidy = rewrite(tidy), rewrite(untidy)
    assert words(untidy) == words(tidy)
    assert (untidy.count("\n"), lines(untidy)) == before
