// Counts with one unknown rate. The posterior is Gamma(15 + sum(y), 5 + N).
data {
  int<lower=0> N;
  array[N] int<lower=0> y;
}
parameters {
  real<lower=0> lambda;
}
model {
  lambda ~ gamma(15, 5);
  y ~ poisson(lambda);
}
