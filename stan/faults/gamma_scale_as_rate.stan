// FAULT: a scale is given where Stan takes a rate.
data {
  int<lower=0> N;
  vector<lower=0>[N] y;
}
parameters {
  real<lower=0> shape;
  real<lower=0> scale;
}
model {
  shape ~ lognormal(1, 0.5);
  scale ~ lognormal(0, 0.5);
  y ~ gamma(shape, scale);
}
