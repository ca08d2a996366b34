import numpy as np


def simulate(rng, N, whole=0):
    mu, theta = rng.normal(3, 1, 2), rng.beta(2, 2)
    is_first = rng.random(N) < theta
    y = rng.poisson(np.exp(np.where(is_first, *mu)))
    return {"mu": mu, "theta": theta, "first": int(is_first[0])}, {"N": N, "y": y, "whole": whole}


def quantities(params, data):
    return {"larger": params["mu"].argmax(axis=1)}
