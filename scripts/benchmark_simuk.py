"""Time prior SBC of eight schools in sbcflow and in simuk, with the same sampler and settings.

    ./run python scripts/benchmark_simuk.py pymc
    ./run python scripts/benchmark_simuk.py numpyro --simuk-simulations 40

simuk is timed if it can be imported, as after `pip install --no-deps --target DIR` of a clone, with
DIR on PYTHONPATH. Its release 0.2.0 does not run on PyMC 6. Otherwise `--simuk-seconds` gives its
time for one simulation.
"""

import argparse
import importlib.util
import json
import runpy
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from benchmark_timing import CORES, ROOT, timed

EXAMPLE = ROOT / "examples" / "eight_schools"
# These are what simuk runs by default on two cores.
SETTINGS = {
    "pymc": {"chains": 2, "tune": 1000, "draws": 1000},
    "numpyro": {"num_chains": 1, "num_warmup": 1000, "num_samples": 1000},
}


def seconds(command: list[str]) -> tuple[float, float]:
    """Give a command's wall time and its processor time."""
    return timed(command)[:2]


def in_sbcflow(library: str, simulations: int, *, is_whole: bool) -> tuple[float, float]:
    """A whole run also has the model check, the figures and the report, which simuk lacks."""
    model = {library: str(EXAMPLE / f"schools_{library}.py"), "data": str(EXAMPLE / "data.json")}
    study = {
        "name": "schools",
        "models": {"schools": model},
        "algorithms": {"nuts": SETTINGS[library]},
        "grid": {"models": "schools", "algorithms": "nuts", "simulations": simulations},
        "model_check": is_whole,
    }
    command = [sys.executable, "-m", "sbcflow", "run", "study.yaml"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("study.yaml").write_text(json.dumps(study))
        return seconds([*command, *([] if is_whole else ["tables"]), f"-c{CORES}"])


def run_simuk(library: str, simulations: int) -> None:
    data = json.loads((EXAMPLE / "data.json").read_text())
    data |= {name: np.array(data[name], dtype=float) for name in ("y", "sigma")}
    model = runpy.run_path(str(EXAMPLE / f"schools_{library}.py"))["model"]
    options: dict[str, Any] = {"sample_kwargs": dict(SETTINGS[library]), "seed": 1}
    if library == "pymc":
        options["sample_kwargs"] |= {"cores": CORES, "nuts_sampler": "pymc"}
        model = model(data)
    else:
        importlib.import_module("numpyro").enable_x64()
        model, options["data_dir"] = importlib.import_module("numpyro.infer").NUTS(model), data
    simuk = importlib.import_module("simuk")
    simuk.SBC(model, num_simulations=simulations, **options).run_simulations()


def in_simuk(library: str, simulations: int, share: int) -> tuple[float, float]:
    """Time a share of the simulations, and scale up all but the first and the start-up."""
    command = [sys.executable, __file__, library, "--only-simuk", "--simulations"]
    if share >= simulations:
        return seconds([*command, str(simulations)])
    one, some = (np.array(seconds([*command, str(count)])) for count in (1, share))
    wall, processor = one + (some - one) * (simulations - 1) / (share - 1)
    return wall, processor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=SETTINGS)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--simuk-simulations", type=int, help="time only so many in simuk")
    parser.add_argument("--simuk-seconds", type=float, help="its time for one, measured elsewhere")
    parser.add_argument("--only-simuk", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    library, simulations = options.library, options.simulations
    if options.only_simuk:
        return run_simuk(library, simulations)

    share = max(options.simuk_simulations or simulations, 2)
    in_sbcflow(library, 2, is_whole=False)  # Numba keeps what it compiles, for both alike
    if options.simuk_seconds:
        label, peer = "simuk, as given", (options.simuk_seconds * simulations,) * 2
    elif importlib.util.find_spec("simuk"):
        label = "simuk" if share >= simulations else f"simuk, scaled up from {share}"
        peer = in_simuk(library, simulations, share)
    else:
        sys.exit("simuk cannot be imported. Put it on PYTHONPATH, or give --simuk-seconds.")
    print(f"{simulations} simulations in {library}, with {SETTINGS[library]}")
    print(f"{label:32}{peer[0]:7.1f} s wall{peer[1]:17.1f} s of processor", flush=True)
    for label, is_whole in {"sbcflow, the ranks and tables": False, "sbcflow, all": True}.items():
        wall, processor = in_sbcflow(library, simulations, is_whole=is_whole)
        print(
            f"{label:32}{wall:7.1f} s wall ({peer[0] / wall:4.1f} ×)"
            f"{processor:8.1f} s of processor ({peer[1] / processor:4.1f} ×)",
            flush=True,
        )


if __name__ == "__main__":
    main()
