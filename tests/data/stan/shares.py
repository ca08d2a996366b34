def simulate(rng, N, K=1, precision=20.0, horizon=0.0, limit=1e9, floor=0, digits=20):
    p = rng.dirichlet([5, 5, 5])
    y = rng.beta(p[0] * precision, (1 - p[0]) * precision, N)
    truth = {
        "p": [[float(f"{share:.{digits}g}") for share in p]],
        "scale": [floor + rng.lognormal(0, 0.3)],
        "z": [min(rng.normal(), limit)],
    }
    data = {"N": N, "K": K, "y": y, "precision": precision, "horizon": horizon, "limit": limit}
    return truth if K else {"free": rng.normal()}, data
