# Planted faults that SBC must catch, each beside a correct twin on the same datasets.
# After Modrák et al. (2023) and the articles of the R package SBC.

name: faults
seed: 1
alpha: 0.001  # at 0.05, one of six correct twins would fail in a quarter of all runs

models:
  pairs:  # correct
    stan: stan/faults/pairs.stan
    simulator: scripts/simulators/pairs.py
  prior_only:  # the posterior is the prior
    stan: stan/faults/pairs_prior_only.stan
    simulator: scripts/simulators/pairs.py
    datasets: pairs
  skips_first:  # the first observation is ignored
    stan: stan/faults/pairs_skips_first.stan
    simulator: scripts/simulators/pairs.py
    datasets: pairs

  gamma:  # correct
    stan: stan/faults/gamma.stan
    simulator: scripts/simulators/gamma.py
  scale_as_rate:  # a scale where Stan takes a rate
    stan: stan/faults/gamma_scale_as_rate.stan
    simulator: scripts/simulators/gamma.py
    datasets: gamma

  normal:  # correct
    stan: stan/faults/normal.stan
    simulator: scripts/simulators/location_scale.py
  no_jacobian:  # a prior on log(sigma) with no Jacobian
    stan: stan/faults/normal_no_jacobian.stan
    simulator: scripts/simulators/location_scale.py
    datasets: normal
  large_mean:  # correct: datasets are kept only if mean(y) is large
    stan: stan/faults/normal.stan
    simulator: scripts/simulators/large_mean.py

  student_t:  # correct
    stan: stan/faults/student_t.stan
    simulator: scripts/simulators/location_scale.py
    options: {df: 5}
  heavy_tails:  # Student-t data in a normal model
    stan: stan/faults/normal.stan
    simulator: scripts/simulators/location_scale.py
    options: {df: 5}
    datasets: student_t

algorithms:
  uncorrelated: {method: python, file: scripts/methods/uncorrelated.py}  # right margins only

grid:
  - models: pairs
    algorithms: [exact, uncorrelated]
    N: 3
    simulations: 500
  - models: [pairs, prior_only, skips_first]
    algorithms: nuts
    N: 3
    simulations: 500
  - models: [normal, no_jacobian, large_mean]
    algorithms: nuts
    N: 5  # with few data, the prior and its Jacobian matter
    simulations: 500
  - models: [gamma, scale_as_rate, student_t, heavy_tails]
    algorithms: nuts
    N: 20
    simulations: 500
