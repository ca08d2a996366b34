import re

from helpers import method

from sbcflow.algorithms import METHODS
from sbcflow.report.citations import OF_METHODS, REFERENCES
from sbcflow.report.paper import latex_table

CITATION = r"\w+ (?:et al\.|and \w+) \d{4}|Speagle \d{4}"


def test_the_table_has_a_row_for_each_cell_and_names_stay_text(project):
    summary = project.use_python(method(), 30, bias=3).run().table("summary")
    error = r"\d\d \(\d\d--\d+\)"
    row = rf"\nm & a & 5 & 30 & fail & {error} & no & "
    assert re.search(row, (project.results / "summary.tex").read_text())

    many = summary.loc[[0] * 40].reset_index().assign(algorithm=r"a_b--\input{x}$%&#^~<")
    table = latex_table(many, 0.05, 0.05)
    escaped = r"a\_b{-}{-}\textbackslash{}input\{x\}\$\%\&\#\textasciicircum{}\textasciitilde{}"
    assert table.count(escaped) == 40
    assert table.count(r"\begin{table}") == table.count(r"\end{table}") == 2
    assert not re.search(r"(?<!\\)%", table)


def test_the_methods_are_this_studys_and_list_exactly_the_works_that_they_cite(project):
    project.config |= {"seed": 77, "tolerance": 0.08, "rank_draws": 19}
    project.use_python(method(), "auto", bias=3).run()
    paragraph, references = (project.results / "methods.txt").read_text().split("\n\n")
    paragraph = " ".join(paragraph.split())
    for words in ("seed 77", "among 19 draws", "8 percentage", "bias = 3", "100 datasets", "waves"):
        assert words in paragraph
    assert "Stan" not in paragraph
    listed = {re.match(CITATION, line)[0] for line in references.splitlines()}
    assert listed == set(re.findall(CITATION, paragraph))


def test_every_method_is_described_with_a_known_reference():
    assert OF_METHODS.keys() == METHODS.keys()
    assert set(re.findall(CITATION, " ".join(OF_METHODS.values()))) <= REFERENCES.keys()
