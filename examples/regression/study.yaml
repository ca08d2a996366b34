# One regression in four libraries. The label `datasets` gives them all the same datasets.
name: regression
alpha: 0.001
models:
  stan: {stan: in_stan.stan, simulator: simulator.py, datasets: shared}
  pymc: {pymc: in_pymc.py, simulator: simulator.py, datasets: shared}
  bambi: {pymc: in_bambi.py, simulator: simulator.py, datasets: shared}
  numpyro: {numpyro: in_numpyro.py, simulator: simulator.py, datasets: shared}
grid:
  - models: [stan, pymc, bambi, numpyro]
    algorithms: [nuts, laplace, meanfield]
    N: 30
    simulations: 200
