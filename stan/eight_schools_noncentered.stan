// eight_schools_centered, with standard normals sampled and then scaled.
data {
  int<lower=1> N; // schools
  vector[N] y;
  vector<lower=0>[N] sigma;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[N] standardised;
}
transformed parameters {
  vector[N] theta = mu + tau * standardised;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  standardised ~ std_normal();
  y ~ normal(theta, sigma);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | theta[n], sigma[n]);
  }
}
