// One count for each of N unknown rates: a model with as many quantities as one asks for.
data {
  int<lower=0> N;
  array[N] int<lower=0> y;
}
parameters {
  vector[N] log_rate;
}
model {
  log_rate ~ normal(1, 0.5);
  y ~ poisson_log(log_rate);
}
