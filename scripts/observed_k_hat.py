"""Mean-field ADVI's k-hat on the observed eight schools data (Rubin 1981), over 20 seeds.

./run python scripts/observed_k_hat.py
"""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from sbcflow.config.stan_settings import AdviSettings
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed
from sbcflow.core.values.files import read_values
from sbcflow.models.opening import open_model
from sbcflow.stats.importance import smooth

ROOT = Path(__file__).resolve().parent.parent
DATA = read_values(ROOT / "data" / "eight_schools.json")


def k_hats(form: str, folder: Path) -> list[float]:
    entry = ModelEntry(
        stan=str(ROOT / "stan" / f"eight_schools_{form}.stan"),
        simulator=str(ROOT / "scripts" / "simulators" / "eight_schools.py"),
    )
    model = open_model(entry, folder)
    for build in model.builds:
        build.make()
    bound = model.bind(DATA, folder)
    values: list[float] = []
    for seed in range(1, 61):
        with suppress(FitFailed):  # as in a study, a fit that cannot start gets another seed
            log_ratios = bound.run("advi", AdviSettings(), 1000, seed).find_log_ratios
            assert log_ratios is not None
            values.append(smooth(log_ratios()).k_hat)
        if len(values) == 20:
            return values
    raise SystemExit(f"{form}: only {len(values)} of 60 seeds gave a fit.")


if __name__ == "__main__":
    for form in ("centered", "noncentered"):
        with tempfile.TemporaryDirectory() as folder:
            low, median, high = np.quantile(k_hats(form, Path(folder)), [0.25, 0.5, 0.75])
        print(f"{form}: median {median:.2f}, quartiles {low:.2f} and {high:.2f}")
