// Constrained types whose transforms are hard to get right, each with a likelihood.
data {
  int N;
  int K; // the size of `maybe`, which may be 0
  int<lower=0, upper=1> directions; // how many unit vectors there are
  vector[N] y;
  real limit;
}
parameters {
  vector<lower=0>[K] maybe;
  array[2] matrix<lower=0>[2, 3] m;
  simplex[3] shares;
  ordered[2] steps;
  array[directions] unit_vector[6] u;
  cholesky_factor_corr[3] L;
}
model {
  if (steps[2] > limit) {
    reject("past the limit");
  }
  maybe ~ lognormal(0, 1);
  for (i in 1 : 2) {
    to_vector(m[i]) ~ lognormal(i, 0.5);
  }
  shares ~ dirichlet([2, 3, 4]);
  steps ~ std_normal();
  L ~ lkj_corr_cholesky(2);
  real pull = 0;
  for (i in 1 : directions) {
    pull += 3 * u[i, 1];
  }
  y ~ normal(shares[1] + steps[2] + L[3, 1] + pull, 1);
}
