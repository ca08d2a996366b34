"""Write the made-up datasets of config/neural_network.yaml: a sine wave with noise."""

import json
from pathlib import Path

import numpy as np

NOISE = 0.4
INPUTS = {
    "observed": np.concatenate([np.linspace(-2, -1, 10), np.linspace(1, 2, 10)]),
    "held_out": np.linspace(-2, 2, 101),  # these cross the gap
}

if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for name, x in INPUTS.items():
        y = rng.normal(1.5 * np.sin(1.5 * x), NOISE)
        values = {"N": len(x), "x": x.round(3).tolist(), "y": y.round(3).tolist()}
        Path(f"data/neural_network/{name}.json").write_text(json.dumps(values) + "\n")
