
import numpy as np

def simulate(rng, N):
    mu = rng.normal()
    return {"mu": mu}, {"N": N, "y": rng.normal(mu, 1, N)}

def exact_posterior(rng, data, draws):
    return {"mu": rng.normal(data["y"].sum() / (data["N"] + 1), (data["N"] + 1) ** -0.5, draws)}

def log_likelihood(params, data):
    return -0.5 * ((data["y"] - params["mu"][:, None]) ** 2).sum(axis=1)
