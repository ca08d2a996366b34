# A first look, in under a minute: one model, its exact posterior and two approximations.

name: quick
seed: 1

models:
  poisson:
    stan: stan/poisson.stan
    simulator: scripts/simulators/poisson.py

grid:
  - models: poisson
    algorithms: [exact, meanfield, laplace]
    N: 100
    simulations: 200
