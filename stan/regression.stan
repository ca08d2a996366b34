// Linear regression. Correlated predictors give the coefficients a correlated posterior.
data {
  int<lower=0> N;
  int<lower=1> K; // predictors
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  vector[K] beta;
  real<lower=0> sigma;
}
model {
  beta ~ std_normal();
  sigma ~ lognormal(0, 0.5);
  y ~ normal(X * beta, sigma);
}
