// Each constrained type, each form of truncation, and each way to drop a constant or add a Jacobian.
functions {
  real wait_lpdf(real t, real rate) {
    return exponential_lupdf(t | rate);
  }
  real wait_lcdf(real t, real rate) {
    return log1m_exp(-rate * t);
  }
  real wait_lccdf(real t, real rate) {
    return -rate * t;
  }
  real tries_lpmf(int n, real p) {
    return bernoulli_lupmf(1 | p) + n * log1m(p);
  }
  real tries_lcdf(int n, real p) {
    return log1m((1 - p) ^ (n + 1));
  }
  real tries_lccdf(int n, real p) {
    return (n + 1) * log1m(p);
  }
  real part_lpmf(array[] int slice, int first, int last, real rate) {
    return poisson_lupmf(slice | rate);
  }
  void prior_lp(vector x) {
    x ~ student_t(4, 0, 2);
  }
  real doubled_jacobian(real x) {
    jacobian += x;
    return 2 * x;
  }
}
transformed data {
  int K = 3;
  array[K] int counts = {2, 3, 5};
  vector[K] floors = [-1, negative_infinity(), 2]';
}
parameters {
  real mu;
  real<lower=0> rate, scale;
  real<upper=mu> below;
  real<upper=1, lower=0> p;
  vector<lower=mu - 1, upper=mu + rate>[K] between;
  vector<lower=floors, upper=positive_infinity()>[K] floored;
  array[2] row_vector<offset=mu, multiplier=scale>[2] shifted;
  matrix<multiplier=2>[2, K] stretched;
  array[2, 2] real<offset=1> moved;
  array[2] simplex[K + 1] shares;
  ordered[K] rising;
  positive_ordered[2] positive;
  array[2] unit_vector[K] direction;
  sum_to_zero_vector[K] balanced;
  sum_to_zero_matrix[K, 4] table;
  corr_matrix[K] correlation;
  array[2] cov_matrix[2] covariance;
  cholesky_factor_corr[K] root;
  cholesky_factor_cov[K, 2] tall;
  cholesky_factor_cov[2] squared;
  row_stochastic_matrix[K, K] by_row;
  column_stochastic_matrix[K, 2] by_column;
  vector[2] free;
}
transformed parameters {
  real grown = lower_bound_jacobian(free[1], 1) + doubled_jacobian(free[2]);
  if (K > 1) jacobian += mu;
  else jacobian += rate;
  if (K < 1) print("states: ", K);
}
model {
  mu ~ std_normal();
  grown ~ normal(1, 3);
  prior_lp(floored);
  target += reduce_sum(part_lupmf, counts, 1, rate);

  rate ~ normal(mu, 2) T[0, ];
  below ~ normal(0, scale) T[ , mu + 1];
  p ~ normal(mu, scale) T[-0.5, 2];
  positive ~ cauchy(mu, scale) T[0, ];
  between ~ normal(rising, scale) T[mu - 2, ];
  between ~ normal(1, scale) T[mu - 2, mu + 2 * rate];
  between ~ normal(balanced / 2, {scale, 1, 2}) T[mu - 2, mu + 2 * rate];
  p ~ logistic(shifted[1], 2) T[0, 1];
  counts[1] ~ poisson(rate) T[2, ];
  counts ~ poisson(rate) T[ , 6];
  counts ~ binomial({7, 8, 9}, p) T[1, 6];
  scale ~ wait(rate) T[scale / 2, scale + 1];
  counts[2] ~ tries(p) T[1, ];

  target += shifted[2, 1] + stretched[2, 1] + moved[1, 2] + shares[2, 1] + direction[2, 1];
  target += table[1, 2] + correlation[1, 3] + covariance[2, 1, 2] + root[3, 2] + tall[3, 1];
  target += squared[2, 1] + by_column[1, 2];
  target += hmm_marginal(append_row(stretched, rising'), by_row, by_column[ : , 1]);
}
