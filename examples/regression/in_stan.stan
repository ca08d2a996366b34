data {
  int<lower=0> N;
  vector[N] x1;
  vector[N] x2;
  vector[N] y;
}
parameters {
  real b1;
  real b2;
}
model {
  b1 ~ normal(0, 1);
  b2 ~ normal(0, 1);
  y ~ normal(b1 * x1 + b2 * x2, 1);
}
