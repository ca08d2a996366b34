
import os, time
import numpy as np

def fit(rng, data, draws, bias=0.0, scale=1.0):
    assert data['y'][0] < 0, 'too big'
    sd = (data["N"] + 1) ** -0.5
    mu = rng.normal(data["y"].sum() * sd**2 + bias * sd, scale * sd, draws)
    pass
    return {"mu": mu}
