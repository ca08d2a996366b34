"""Mean-field ADVI's k-hat on the observed eight schools data (Rubin 1981), over 20 seeds.

./run python scripts/observed_k_hat.py
"""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from sbcflow.models.stan.cmdstan.bound import Dataset

from sbcflow.algorithms.method import Problem
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed
from sbcflow.core.values.files import read_values
from sbcflow.models.stan.cmdstan import advi
from sbcflow.models.stan.cmdstan.build import compile_program
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.simulate.simulator import Simulator
from sbcflow.stats.importance import smooth

ROOT = Path(__file__).resolve().parent.parent
DATA = read_values(ROOT / "data" / "eight_schools.json")


def k_hats(form: str, folder: Path) -> list[float]:
    model = ModelEntry(
        stan=str(ROOT / "stan" / f"eight_schools_{form}.stan"),
        simulator=str(ROOT / "scripts" / "simulators" / "eight_schools.py"),
    )
    compile_program(model, folder / "model")
    dataset = Dataset(Program(folder / "model"), DATA, folder)
    problem = Problem(DATA, 1000, Simulator(model), dataset, None)
    values: list[float] = []
    for seed in range(1, 61):
        with suppress(FitFailed):  # as in a study, a fit that cannot start gets another seed
            log_ratios = advi.fit(problem, advi.AdviSettings(), seed).log_ratios
            values += [smooth(log_ratios()).k_hat] if log_ratios else []
        if len(values) == 20:
            return values
    raise SystemExit(f"{form}: only {len(values)} of 60 seeds gave a fit.")


if __name__ == "__main__":
    for form in ("centered", "noncentered"):
        with tempfile.TemporaryDirectory() as folder:
            low, median, high = np.quantile(k_hats(form, Path(folder)), [0.25, 0.5, 0.75])
        print(f"{form}: median {median:.2f}, quartiles {low:.2f} and {high:.2f}")
