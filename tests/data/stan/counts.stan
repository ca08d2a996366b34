// A Poisson regression whose predictions depend on the data through transformed variables.
data {
  int N;
  vector[N] x;
  array[N] int y;
  int<lower=0, upper=1> centres;
}
transformed data {
  vector[N] z = x - centres * mean(x);
}
parameters {
  real a;
  real b;
}
transformed parameters {
  vector[N] eta = a + b * z;
}
model {
  a ~ std_normal();
  b ~ std_normal();
  y ~ poisson_log(eta);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = poisson_log_lpmf(y[n] | eta[n]);
  }
  array[N] int y_rep = poisson_log_rng(eta);
}
