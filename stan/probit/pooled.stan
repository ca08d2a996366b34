// A probit regression of the successes in N groups, which differ only through a covariate.
data {
  int<lower=0> N;
  int<lower=0> trials;
  vector[N] x;
  array[N] int<lower=0, upper=trials> y;
}
parameters {
  real alpha;
  real beta;
}
model {
  alpha ~ normal(0, 1);
  beta ~ normal(0, 1);
  y ~ binomial(trials, Phi(alpha + beta * x));
}
