import numpy as np


def simulate(rng, N, K=0, directions=1, limit=1e9):
    u = rng.normal(size=(directions, 6))
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    # Scaled to a correlation matrix, a Wishart matrix of 2 * 2 + 3 - 1 degrees has LKJ(2).
    x = rng.normal(size=(3, 6))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    truth = {
        "maybe": rng.lognormal(0, 1, K),
        "m": rng.lognormal(np.reshape([1, 2], (2, 1, 1)), 0.5, (2, 2, 3)),
        "shares": rng.dirichlet([2, 3, 4]),
        "steps": np.sort(rng.normal(size=2)),
        "u": u,
        "L": np.linalg.cholesky(x @ x.T),
    }
    mean = truth["shares"][0] + truth["steps"][1] + truth["L"][2, 0] + 3 * u[:, 0].sum()
    data = {"N": N, "K": K, "directions": directions, "limit": limit}
    return truth, data | {"y": rng.normal(mean, 1, N)}
