// hmm_poisson with the two log rates, background and signal, as an ordered vector.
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
  ordered[2] log_mu;
  simplex[2] t1; // transitions out of state 1
  simplex[2] t2; // transitions out of state 2
  simplex[2] rho; // the first state
}
model {
  vector[2] rate = cumulative_sum(exp(log_mu));
  matrix[2, N] log_poisson = log(rate) * counts - rep_matrix(rate, N) - log_factorials;
  target += hmm_marginal(log_poisson, [t1', t2'], rho);

  log_mu ~ normal([-2, 2], 1);
  t1 ~ dirichlet([3, 3]);
  t2 ~ dirichlet([3, 3]);
  rho ~ dirichlet([1, 10]);
}
