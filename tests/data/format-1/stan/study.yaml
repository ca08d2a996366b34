name: study
alpha: 0.001
rank_draws: 19
models:
  m: {stan: poisson.stan, simulator: poisson.py, observed: observed.json, reference: false}
algorithms:
  nuts: {chains: 2, iter_warmup: 200, iter_sampling: 100}
  meanfield: {draws: 100}
grid:
  - {models: m, algorithms: [nuts, meanfield], N: 5, simulations: 4}
