"""Small studies in temporary folders, run in this process or by Snakemake."""

import json
import os
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil
from scipy import stats

from sbcflow.calibration.stored import read_table
from sbcflow.config.study import ModelEntry
from sbcflow.core import usercode
from sbcflow.fit.watch import Watch
from sbcflow.models.stan.stanli import interpreted
from sbcflow.models.stan.stanli.density import Density
from sbcflow.models.stan.stanli.interpreted import Interpreted
from sbcflow.study.batches import batch_name
from sbcflow.study.checks import check_study
from sbcflow.study.layout import Layout
from sbcflow.workflow import jobs

ROOT = Path(__file__).parent.parent
STAN = ROOT / "tests" / "data" / "stan"
POISSON = {
    "stan": str(ROOT / "stan" / "poisson.stan"),
    "simulator": str(ROOT / "scripts" / "simulators" / "poisson.py"),
}

# The posterior of mu is normal, with mean sum(y) / (N + 1) and variance 1 / (N + 1).
NORMAL = """
import numpy as np

def simulate(rng, N):
    mu = rng.normal()
    return {"mu": mu}, {"N": N, "y": rng.normal(mu, 1, N)}

def exact_posterior(rng, data, draws):
    return {"mu": rng.normal(data["y"].sum() / (data["N"] + 1), (data["N"] + 1) ** -0.5, draws)}
"""
LOG_LIKELIHOOD = """
def log_likelihood(params, data):
    return -0.5 * ((data["y"] - params["mu"][:, None]) ** 2).sum(axis=1)
"""
# A method for that model, which `before` and `after` can spoil.
METHOD = """
import os, time
import numpy as np

def fit(rng, data, draws, bias=0.0, scale=1.0):
    {before}
    sd = (data["N"] + 1) ** -0.5
    mu = rng.normal(data["y"].sum() * sd**2 + bias * sd, scale * sd, draws)
    {after}
    return {{"mu": mu}}
"""


def method(before="pass", after="pass"):
    return METHOD.format(before=before, after=after)


def density_of(folder, code, data=None):
    """A Stan program's log density, with nothing compiled."""
    (folder / "program.stan").write_text(code)
    model = ModelEntry(**POISSON | {"stan": str(folder / "program.stan")})
    return Density(Interpreted(model), data or {}, seed=1)


@contextmanager
def edited_for_stanli(old="", new=""):
    """Plant a fault in what stanli is given, and leave CmdStan's program as it is."""
    translate = interpreted.translated

    def edited(code):
        assert old in code or "model" not in code
        return translate(code.replace(old, new))

    with mock.patch.object(interpreted, "translated", edited):
        yield


def oracle(name):
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text())["cases"]


def assert_share(hits, trials, chance):
    """A binomial count, within the limits that it breaks once in 10,000 times."""
    low, high = stats.binom.interval(1 - 1e-4, trials, chance)
    assert low <= hits <= high, f"{hits} of {trials}, where {low:.0f} to {high:.0f} are expected"


def wait_until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


class Project:
    """A folder with a study in it: the normal model under `exact`, until told otherwise."""

    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results" / "study"
        self.write("simulator.py", NORMAL + LOG_LIKELIHOOD)
        self.model = {"simulator": "simulator.py"}
        self.block = {"models": "m", "algorithms": "exact", "N": 5, "simulations": 20}
        self.config = {"name": "study", "alpha": 0.001, "models": {"m": self.model}}
        self.config |= {"algorithms": {}, "grid": [self.block], "model_check": False}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def use(self, simulations=None, **entry):
        """Make `a`, with this entry, the study's only algorithm."""
        self.config["algorithms"]["a"] = entry
        self.block["algorithms"] = "a"
        self.block["simulations"] = simulations or self.block["simulations"]
        return self

    def use_python(self, source, simulations=None, **settings):
        self.write("method.py", source)
        return self.use(simulations, method="python", file="method.py", **settings)

    def use_program(self, name, /, **options):
        """Make the model one of the tests' Stan programs, with the simulator of the same name."""
        self.model |= {"stan": str(STAN / f"{name}.stan"), "simulator": str(STAN / f"{name}.py")}
        self.model["options"] = options
        return self

    def layout(self):
        with chdir(self.folder):
            layout = Layout(self.config)
            check_study(layout)
            return layout

    def datasets_fingerprint(self):
        with chdir(self.folder):
            return self.layout().fingerprints.datasets("m", self.block["N"])

    def ranks_fingerprint(self):
        with chdir(self.folder):
            layout = self.layout()
            return layout.fingerprints.ranks(*layout.plan.cells)

    def run_only(self, *verbs):
        """Do these kinds of job in this process, which is seconds faster than Snakemake."""
        layout = self.layout()
        with chdir(self.folder):
            for verb, *wildcards in all_jobs(layout):
                if verb in verbs:
                    forget_user_modules(self.folder)
                    jobs.do_job(layout, uuid.uuid4().hex, verb, tuple(wildcards), Watch(None))
        return self

    def run(self):
        return self.run_only(*jobs.MODULES)

    def new_fits(self):
        before = self.stored_fits()
        return self.run().stored_fits() - before

    def command(self, *arguments, cores=2):
        if self.config:
            self.write("study.yaml", json.dumps(self.config))
        start = ["snakemake", "-s", str(ROOT / "Snakefile"), *arguments]
        return [*start, *(["--cores", str(cores)] if cores else []), "--configfile", "study.yaml"]

    def snakemake(self, *arguments, cores=2, succeeds=True):
        """Everything that the run printed."""
        run = subprocess.run(
            self.command(*arguments, cores=cores),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=500,
        )
        assert (run.returncode == 0) == succeeds, run.stdout
        return run.stdout

    def start(self, *arguments, cores=2):
        """A run in the background, in a process group of its own, as in a terminal."""
        with (self.folder / "output.txt").open("a") as output:
            command = self.command(*arguments, cores=cores)
            return subprocess.Popen(
                command, cwd=self.folder, stdout=output, stderr=output, start_new_session=True
            )

    def processes(self):
        """Every process that works in this folder. One that is just ending has no command line."""
        found = psutil.process_iter(["cwd", "cmdline"])
        running = (p for p in found if p.info["cmdline"] and p.pid != os.getpid())
        return [p for p in running if p.info["cwd"] == str(self.folder)]

    def table(self, name):
        if name in ("ranks", "fits"):
            return pd.read_parquet(self.results / f"{name}.parquet")
        return read_table(self.results, name)

    @property
    def summary(self):
        (row,) = self.table("summary").itertuples()
        return row

    @property
    def shapes(self):
        return self.table("calibration").set_index("quantity")["shape"].to_dict()

    def stored_fits(self):
        return sum(path.read_bytes().count(b"\n") for path in self.results.glob("store/*/*.fits"))

    def coverage(self, quantity, width):
        """Hits and trials, counted here from the ranks."""
        ranks = self.table("ranks").query("quantity == @quantity")["rank"].to_numpy()
        return int(np.sum(np.abs(ranks - 49.5) < 50 * width)), len(ranks)


def all_jobs(layout):
    """The verb and wildcards of each job up to the tables, in an order in which they can run."""
    plan, fingerprints = layout.plan, layout.fingerprints
    yield from (("build", path.parent.name) for path in plan.builds)
    for model, size in plan.groups:
        for path, sims in layout.datasets(
            model, size, range(plan.simulations(model, size))
        ).items():
            yield "simulate", model, str(size), path.parent.name, batch_name(sims)
    for cell in plan.batched:
        if not layout.is_engine_checked(cell):
            yield "check_engine", cell.model, str(cell.N), fingerprints.engine_check(cell)
        for wave in layout.waves(cell):
            yield "fit", *map(str, cell), fingerprints.ranks(cell), batch_name(wave)
        if layout.timings(cell):
            yield "time_trusted", *map(str, cell), fingerprints.ranks(cell)
    for check in plan.model_checks:
        yield "unused", check.model, str(check.N), fingerprints.unused(check)
    if plan.model_checks:
        yield "judge_models", fingerprints.model_checks
    yield from (("observe", *pair, stamp) for pair, stamp in fingerprints.observed_pages.items())
    if plan.observed_pairs:
        yield ("compare",)
    yield "aggregate", fingerprints.tables


def forget_user_modules(folder):
    """A job is a new process, which has imported nothing of the user's."""
    usercode._module_folders.clear()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder.parent)):
            del sys.modules[name]
