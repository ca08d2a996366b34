# Every method on five posteriors. docs/algorithm-studies.md has the findings.

name: algorithms
seed: 1
alpha: 0.001  # with 57 cells, 0.05 would fail a few correct ones

models:
  poisson:
    stan: stan/poisson.stan
    simulator: scripts/simulators/poisson.py
  regression:
    stan: stan/regression.stan
    simulator: scripts/simulators/regression.py
  eight_schools_centered:
    stan: stan/eight_schools_centered.stan
    simulator: scripts/simulators/eight_schools.py
    datasets: eight_schools
  eight_schools_noncentered:
    stan: stan/eight_schools_noncentered.stan
    simulator: scripts/simulators/eight_schools.py
    options: {noncentered: true}
    variables: [mu, tau, theta]
    datasets: eight_schools
  two_modes:
    stan: stan/two_modes.stan
    simulator: scripts/simulators/two_modes.py

algorithms:
  # To compare ESS per gradient, both samplers get 500 iterations of warm-up, which is eHMC's
  # default. Stating the length keeps chains that cannot mix from being run longer.
  nuts: {iter_warmup: 500, iter_sampling: 1000}
  ehmc: {iter_sampling: 1000}
  renyi_0: {method: renyi, alpha: 0}
  renyi_1: {method: renyi, alpha: 1}

# A cell that is in two blocks gets the larger number of simulations.
grid:
  - models: [poisson, regression, two_modes]
    algorithms: &all
      [nuts, ehmc, nested, meanfield, fullrank, laplace, pathfinder, renyi, flow, svgd, ensemble]
    N: 20
    simulations: 100
  - models: [eight_schools_centered, eight_schools_noncentered]
    algorithms: *all
    N: 8
    simulations: 100
  - models: [poisson, regression]
    algorithms: [ehmc, nested]
    N: 20
    simulations: 500
  - models: regression
    algorithms: [meanfield, flow]
    N: 20
    simulations: 500
  - models: regression
    algorithms: [renyi_0, renyi_1]
    N: 20
    simulations: 100
