// This has the posterior of varying.stan, but half its evidence: the half-normal lacks its log 2.
data {
  int<lower=0> N;
  int<lower=0> trials;
  vector[N] x;
  array[N] int<lower=0, upper=trials> y;
}
parameters {
  real alpha;
  real beta;
  real<lower=0> sigma;
  vector[N] z;
}
model {
  alpha ~ normal(0, 1);
  beta ~ normal(0, 1);
  sigma ~ normal(0, 1);
  z ~ std_normal();
  y ~ binomial(trials, Phi(alpha + beta * x + sigma * z));
}
