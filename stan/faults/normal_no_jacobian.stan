// FAULT: the prior is on a transform of sigma, with no Jacobian.
data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 1);
  log(sigma) ~ normal(0, 1);
  y ~ normal(mu, sigma);
}
