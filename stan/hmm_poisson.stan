// Counts from a detector that is either blind (state 1) or working (state 2).
data {
  int<lower=1> N;
  array[N] int<lower=0> y;
}
parameters {
  real<lower=0> mu_background;
  real<lower=0> mu_signal;
  simplex[2] t1; // transitions out of state 1
  simplex[2] t2; // transitions out of state 2
  simplex[2] rho; // the first state
}
model {
  matrix[2, N] log_emission;
  for (n in 1 : N) {
    log_emission[1, n] = poisson_lpmf(y[n] | mu_background);
    log_emission[2, n] = poisson_lpmf(y[n] | mu_background + mu_signal);
  }
  target += hmm_marginal(log_emission, [t1', t2'], rho);

  mu_background ~ lognormal(-2, 1);
  mu_signal ~ lognormal(2, 1);
  t1 ~ dirichlet([3, 3]);
  t2 ~ dirichlet([3, 3]);
  rho ~ dirichlet([1, 10]);
}
