// Log radon in homes, with an intercept for each county, in the manner of Gelman and Hill (2007).
data {
  int<lower=1> N; // homes
  int<lower=1> J; // counties
  array[N] int<lower=1, upper=J> county;
  vector[N] upstairs; // 1 if measured on the first floor, and 0 in the basement
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] standardised;
  real beta;
  real<lower=0> sigma;
}
transformed parameters {
  vector[J] alpha = mu + tau * standardised;
}
model {
  mu ~ normal(1, 1);
  tau ~ normal(0, 0.5);
  standardised ~ std_normal();
  beta ~ normal(0, 1);
  sigma ~ lognormal(-0.5, 0.3);
  y ~ normal(alpha[county] + beta * upstairs, sigma);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | alpha[county[n]] + beta * upstairs[n], sigma);
  }
}
