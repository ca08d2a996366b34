import numpy as np


def simulate(rng, N):
    beta, r = rng.normal(size=1), 2 * rng.beta(2, 2) - 1
    truth = {
        "large": rng.normal(1e9, 1),
        "C": [[1, r], [r, 1]],
        "z": rng.normal([-10, -20]) + 1j * rng.normal([-30, -40]),
        "pairs": [(rng.normal(100 * i), rng.normal([10, 20]) + 100 * i) for i in (1, 2)],
        "m": rng.normal([[11, 12, 13], [21, 22, 23]]),
        "empty": [],
        "beta": beta,
        "positive": int(beta[0] > 0),
        "infinite": np.inf,
    }
    return truth, {"N": N, "y": rng.normal(beta, 1, N)}


def quantities(params, data):
    return {"mixed": params["pairs"][1][1][:, 0] + params["z"][:, 1].imag + params["m"][:, 1, 0]}
