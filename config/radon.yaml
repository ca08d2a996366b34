# A varying-intercept regression and its pooled version, on a dataset that stands in for a real one.
# scripts/simulators/radon.py made the two data files, with counties that do differ.

name: radon
seed: 1
alpha: 0.001

models:
  radon:
    stan: stan/radon.stan
    simulator: scripts/simulators/radon.py
    variables: [mu, tau, beta, sigma, alpha]
    observed: data/radon.json
    held_out: data/radon_held_out.json
  radon_pooled:
    stan: stan/radon_pooled.stan
    simulator: scripts/simulators/radon.py
    options: {pooled: true}
    observed: data/radon.json
    held_out: data/radon_held_out.json

grid:
  - models: [radon, radon_pooled]
    algorithms: [nuts, meanfield]
    N: 200
    simulations: 100
  # The same question, but only for datasets like the observed one.
  - models: radon
    algorithms: [nuts, meanfield]
    posterior: true
    simulations: 100
