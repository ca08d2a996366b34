// Four conjugate models in one program. The data switch each on or off by the size of its array.
data {
  int<lower=0> A, B, C, D;
  array[A] int successes;
  array[B] int events;
  array[C, 4] int counts;
  vector[D] y;
}
parameters {
  array[A] real<lower=0, upper=1> chance;
  array[B] real<lower=0> rate;
  array[C] simplex[4] shares;
  vector[D] mu;
}
model {
  if (A > 0) {
    chance ~ beta(2, 3);
    successes ~ binomial(12, chance);
  }
  if (B > 0) {
    rate ~ gamma(3, 0.5);
    events ~ poisson(rate);
  }
  for (c in 1 : C) {
    shares[c] ~ dirichlet(rep_vector(1.5, 4));
    counts[c] ~ multinomial(shares[c]);
  }
  mu ~ normal(1, 2);
  y ~ normal(mu, 0.5);
}
