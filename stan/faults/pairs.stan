// The mean of correlated pairs. This program is right.
data {
  int<lower=1> N;
  array[N] vector[2] y;
}
transformed data {
  matrix[2, 2] L = cholesky_decompose([[1, 0.8], [0.8, 1]]);
}
parameters {
  vector[2] mu;
}
model {
  mu ~ multi_normal_cholesky([0, 0]', L);
  y ~ multi_normal_cholesky(mu, L);
}
