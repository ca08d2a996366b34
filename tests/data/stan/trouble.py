def simulate(rng, N, trouble=0, above=-1e9):
    """The trouble comes only where the truth is `above` some value."""
    mu = rng.normal()
    data = {"N": N, "y": rng.normal(mu, 1, N), "trouble": trouble * int(mu > above)}
    return {"mu": mu, "other": rng.normal()}, data
