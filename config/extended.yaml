# The paper study, with what the article lacks: Laplace with the Jacobian, Pathfinder and NUTS on
# all three models, more values of N, and enough simulations of the ordered model for a verdict.

name: extended
seed: 1  # as in the paper study, so the cells that the two share have the same ranks

models:
  poisson:
    stan: stan/poisson.stan
    simulator: scripts/simulators/poisson.py
  hmm_poisson:
    stan: stan/hmm_poisson.stan
    simulator: scripts/simulators/hmm_poisson.py
  hmm_poisson_ordered:
    stan: stan/hmm_poisson_ordered.stan
    simulator: scripts/simulators/hmm_poisson_ordered.py

algorithms:
  low_tol: {method: advi, tol_rel_obj: 0.001}
  optimizing: {method: laplace, jacobian: false}

# A cell that is in two blocks gets the larger number of simulations.
grid:
  - models: poisson
    algorithms: [meanfield, optimizing]
    N: [20, 100]
    simulations: 1000
  - models: poisson
    algorithms: [meanfield, optimizing, laplace, pathfinder, nuts]
    N: [5, 20, 100, 500]
    simulations: 300
  - models: hmm_poisson
    algorithms: [meanfield, fullrank, low_tol, optimizing, laplace, pathfinder]
    N: 100
    simulations: 500
  - models: hmm_poisson
    algorithms: [meanfield, laplace, pathfinder]
    N: 30
    simulations: 300
  - models: hmm_poisson_ordered
    algorithms: [meanfield, fullrank, optimizing, laplace, pathfinder]
    N: 100
    simulations: 300
  # A NUTS fit of the ordered model costs as much as a hundred by ADVI. This is enough for a verdict.
  - models: [hmm_poisson, hmm_poisson_ordered]
    algorithms: nuts
    N: 100
    simulations: 100
