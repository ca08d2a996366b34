import numpy as np
from scipy import stats


def simulate(rng, A=0, B=0, C=0, D=0):
    chance, rate = rng.beta(2, 3, A), rng.gamma(3, 2, B)
    shares, mu = rng.dirichlet([1.5] * 4, C), rng.normal(1, 2, D)
    data = {"A": A, "B": B, "C": C, "D": D, "successes": rng.binomial(12, chance)}
    data |= {"events": rng.poisson(rate), "y": rng.normal(mu, 0.5)}
    data["counts"] = np.array([rng.multinomial(20, row) for row in shares], int).reshape(C, 4)
    return {"chance": chance, "rate": rate, "shares": shares, "mu": mu}, data


def log_evidence(data):
    return (
        stats.betabinom.logpmf(data["successes"], 12, 2, 3).sum()
        + stats.nbinom.logpmf(data["events"], 3, 1 / 3).sum()
        + sum(stats.dirichlet_multinomial.logpmf(row, [1.5] * 4, 20) for row in data["counts"])
        + stats.norm.logpdf(data["y"], 1, np.hypot(2, 0.5)).sum()
    )
