# Does a probit regression need a random effect? This calibrates the Bayes factor that answers that,
# once as it should be and once with the usual bug. The observed data are made up.

name: bayes_factors
seed: 1
alpha: 0.001

models:
  pooled: {stan: stan/probit/pooled.stan, observed: data/probit.json}
  varying: {stan: stan/probit/varying.stan, observed: data/probit.json}
  no_log_2: {stan: stan/probit/varying_no_log_2.stan, observed: data/probit.json}

algorithms:
  # Chains this short are enough here: a log evidence has a Monte Carlo error of a few hundredths.
  bridge: {chains: 2, iter_warmup: 200, iter_sampling: 1000}

grid:
  - {between: [pooled, varying], algorithms: [bridge, laplace, meanfield], simulations: 200}
  - {between: [pooled, no_log_2], algorithms: bridge, simulations: 200}
