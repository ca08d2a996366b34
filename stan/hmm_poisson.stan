// Counts from a detector that is either blind (state 1) or working (state 2).
data {
  int<lower=1> N;
  array[N] int<lower=0> y;
}
transformed data {
  row_vector[N] counts = to_row_vector(y);
  // This constant keeps hmm_marginal from overflowing, and ADVI's stopping rule depends on it.
  matrix[2, N] log_factorials = rep_matrix(lgamma(counts + 1), 2);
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
  matrix[2, N] log_poisson = log(rate) * counts - rep_matrix(rate, N) - log_factorials;
  target += hmm_marginal(log_poisson, [t1', t2'], rho);

  mu_background ~ lognormal(-2, 1);
  mu_signal ~ lognormal(2, 1);
  t1 ~ dirichlet([3, 3]);
  t2 ~ dirichlet([3, 3]);
  rho ~ dirichlet([1, 10]);
}
