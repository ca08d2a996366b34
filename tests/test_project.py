"""The project's own promises: its docs and ./run."""

import os
import re
import shutil
import subprocess
import sys

from helpers import ROOT


def test_every_column_is_documented(project):
    page = (ROOT / "docs" / "results.md").read_text()
    project.run()
    for name in ("summary", "calibration", "coverage", "recalibration", "ranks", "fits"):
        columns = [column.removeprefix("median_") for column in project.table(name).columns[3:]]
        assert [column for column in columns if f"`{column}`" not in page] == []


def test_every_link_in_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, _, heading in (
            t.partition("#") for t in re.findall(r"\]\((.*?)\)", page.read_text())
        ):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            assert not heading or f"# {heading.replace('-', ' ')}\n" in path.read_text().lower()


def test_the_example_of_a_users_own_model_passes(project):
    (simulator,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/own-model.md").read_text())
    exact = (
        "def exact_posterior(rng, d, n): return {'mu': rng.normal(d['y'].sum() / 6, 6**-0.5, n)}"
    )
    project.write("simulator.py", simulator + exact)
    assert project.use(100, method="exact").run().summary.verdict == "pass"


def test_run_builds_when_the_environment_is_missing_interrupted_or_out_of_date(tmp_path):
    """With a stand-in for the build itself, which .ci/run does for real."""
    (tmp_path / "envs").mkdir()
    shutil.copy(ROOT / "run", tmp_path)
    (tmp_path / "envs" / "build.py").write_text(
        "import os, sys\n"
        "print('built')\n"
        "os.makedirs(sys.argv[1] + '/env', exist_ok=True)\n"
        "open(sys.argv[1] + '/env/activation.json', 'w').write('{\"MARK\": \"active\"}')\n"
        "sys.exit(os.path.exists('interrupt'))\n"
    )
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def run():
        command = [sys.executable, tmp_path / "run", "sh", "-c", 'echo "$MARK $PWD"; exit 5']
        variables = {"PATH": os.environ["PATH"]}
        done = subprocess.run(command, cwd=elsewhere, env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout.strip(), "built" in done.stderr

    (elsewhere / "interrupt").touch()
    assert run() == (1, "", True)
    (elsewhere / "interrupt").unlink()
    assert run() == (5, f"active {elsewhere}", True)
    assert run() == (5, f"active {elsewhere}", False)
    (tmp_path / "envs" / "requirements.txt").write_text("changed")
    assert run() == (5, f"active {elsewhere}", True)
