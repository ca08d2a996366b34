// Counts from a detector that is either blind (state 1) or working (state 2).
data {
  int<lower=1> N;
  array[N] int<lower=0> y;
}
transformed data {
  row_vector[N] counts = to_row_vector(y);
  // ADVI's stopping rule is relative to the ELBO, so this constant matters to it.
  real log_factorials = sum(lgamma(counts + 1));
}
parameters {
  real<lower=0> mu_background;
  real<lower=0> mu_signal;
  simplex[2] t1; // transitions out of state 1
  simplex[2] t2; // transitions out of state 2
  simplex[2] rho; // the first state
}
model {
  vector[2] rate = [mu_background, mu_background + mu_signal]';
  matrix[2, N] log_poisson = log(rate) * counts - rep_matrix(rate, N);
  target += hmm_marginal(log_poisson, [t1', t2'], rho) - log_factorials;

  mu_background ~ lognormal(-2, 1);
  mu_signal ~ lognormal(2, 1);
  t1 ~ dirichlet([3, 3]);
  t2 ~ dirichlet([3, 3]);
  rho ~ dirichlet([1, 10]);
}
