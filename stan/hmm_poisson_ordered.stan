// hmm_poisson with the two log rates, background and signal, as an ordered vector.
data {
  int<lower=1> N;
  array[N] int<lower=0> y;
}
parameters {
  ordered[2] log_mu;
  simplex[2] t1; // transitions out of state 1
  simplex[2] t2; // transitions out of state 2
  simplex[2] rho; // the first state
}
model {
  real log_working = log_sum_exp(log_mu);
  matrix[2, N] log_emission;
  for (n in 1 : N) {
    log_emission[1, n] = poisson_log_lpmf(y[n] | log_mu[1]);
    log_emission[2, n] = poisson_log_lpmf(y[n] | log_working);
  }
  target += hmm_marginal(log_emission, [t1', t2'], rho);

  log_mu ~ normal([-2, 2], 1);
  t1 ~ dirichlet([3, 3]);
  t2 ~ dirichlet([3, 3]);
  rho ~ dirichlet([1, 10]);
}
