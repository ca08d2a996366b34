// Shares with a beta likelihood, and data that make one thing or another go wrong.
// With K = 0 the program has no parameters.
data {
  int N;
  int<lower=0, upper=1> K;
  vector<lower=0, upper=1>[N] y;
  real precision;
  real horizon;
  real limit;
}
transformed data {
  real least = 0;
}
parameters {
  array[K] simplex[3] p;
  array[K] real<lower=least> scale;
  array[K] real z;
}
model {
  profile("all") {
    for (k in 1:K) {
      if (z[k] > limit) {
        reject("z is past the limit");
      }
      z[k] ~ std_normal();
      scale[k] ~ lognormal(0, 0.3);
      p[k] ~ dirichlet([5, 5, 5]');
      y ~ beta_proportion(p[k][1], precision);
    }
  }
}
generated quantities {
  real free = normal_rng(0, 1);
  int forecast = poisson_log_rng(horizon + free);
  array[K] real log_lik;
  for (k in 1:K) {
    log_lik[k] = beta_proportion_lpdf(y | p[k][1], precision);
  }
}
