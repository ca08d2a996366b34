# Eight schools in its centered and non-centered forms, on the same datasets.

name: eight_schools
seed: 1
alpha: 0.001

models:
  eight_schools_centered:
    stan: stan/eight_schools_centered.stan
    simulator: scripts/simulators/eight_schools.py
    datasets: eight_schools
  eight_schools_noncentered:
    stan: stan/eight_schools_noncentered.stan
    simulator: scripts/simulators/eight_schools.py
    options: {noncentered: true}  # truth then covers all parameters, as the log density needs
    variables: [mu, tau, theta]
    datasets: eight_schools

algorithms:
  # This is Stan's default, but stating it keeps chains that mix badly from being run longer.
  nuts: {iter_sampling: 1000}

grid:
  - models: [eight_schools_centered, eight_schools_noncentered]
    algorithms: [nuts, meanfield, fullrank, laplace, pathfinder]
    N: 8
    simulations: 500
