// The data tell only the square of mu, so its posterior has a mode of each sign.
// The prior favours the positive one.
data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real mu;
}
model {
  mu ~ normal(1, 2);
  y ~ normal(square(mu), 1);
}
