# Eight schools in its centered and non-centered forms, on the same datasets and on the
# observed data of Rubin (1981).

name: eight_schools
seed: 1
alpha: 0.001

models:
  eight_schools_centered:
    stan: stan/eight_schools_centered.stan
    simulator: scripts/simulators/eight_schools.py
    datasets: eight_schools
    observed: data/eight_schools.json
    reference_model: eight_schools_noncentered  # no NUTS run of this form passes its checks
  eight_schools_noncentered:
    stan: stan/eight_schools_noncentered.stan
    simulator: scripts/simulators/eight_schools.py
    options: {noncentered: true}  # truth then covers all parameters, as the log density needs
    variables: [mu, tau, theta]
    datasets: eight_schools
    observed: data/eight_schools.json

algorithms:
  # This is Stan's default, but stating it keeps chains that mix badly from being run longer.
  nuts: {iter_sampling: 1000}

grid:
  - models: [eight_schools_centered, eight_schools_noncentered]
    algorithms: [nuts, meanfield, fullrank, laplace, pathfinder]
    N: 8
    simulations: 500
