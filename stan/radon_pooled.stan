// radon, with one intercept for all counties.
data {
  int<lower=1> N;
  vector[N] upstairs;
  vector[N] y;
}
parameters {
  real mu;
  real beta;
  real<lower=0> sigma;
}
model {
  mu ~ normal(1, 1);
  beta ~ normal(0, 1);
  sigma ~ lognormal(-0.5, 0.3);
  y ~ normal(mu + beta * upstairs, sigma);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | mu + beta * upstairs[n], sigma);
  }
}
