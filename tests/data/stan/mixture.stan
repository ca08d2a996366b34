// Two Poisson components with the same prior, so that their labels switch.
data {
  int N;
  array[N] int y;
  int whole; // 1: the mistake of mixing the densities of the whole vector
}
parameters {
  vector[2] mu;
  real<lower=0, upper=1> theta;
}
model {
  mu ~ normal(3, 1);
  theta ~ beta(2, 2);
  if (whole) {
    target += log_mix(theta, poisson_log_lpmf(y | mu[1]), poisson_log_lpmf(y | mu[2]));
  } else {
    for (n in 1 : N) {
      target += log_mix(theta, poisson_log_lpmf(y[n] | mu[1]), poisson_log_lpmf(y[n] | mu[2]));
    }
  }
}
generated quantities {
  int first = bernoulli_logit_rng(logit(theta) + poisson_log_lpmf(y[1] | mu[1])
                                  - poisson_log_lpmf(y[1] | mu[2]));
}
