# The study of "SBC for ADVI and optimizing in Stan (+HMMs)" (Moon and Modrák 2024), at full size.
# docs/config.md lists every key.

name: paper  # results go to results/paper/
seed: 1

# Paths are relative to the working folder.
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

# nuts, meanfield, fullrank, laplace, pathfinder and exact need no entry.
algorithms:
  low_tol: {method: advi, tol_rel_obj: 0.001}  # Stan's default is 0.01
  optimizing: {method: laplace, jacobian: false}  # what rstan's optimizing() does

# Each block is a full cross. A pass needs 100 simulations; 1,000 find errors a third the size.
grid:
  - models: poisson
    algorithms: [meanfield, optimizing]
    N: [20, 100]
    simulations: 1000
  - models: hmm_poisson
    algorithms: [meanfield, fullrank, low_tol, optimizing]
    N: 100
    simulations: 500
  - models: hmm_poisson
    algorithms: nuts
    N: 100
    simulations: 50
  - models: hmm_poisson_ordered
    algorithms: [meanfield, fullrank, optimizing]
    N: 100
    simulations: 20
