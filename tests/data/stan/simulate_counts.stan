// The simulator of stan/poisson.stan, in Stan.
data {
  int N;
  real shape;
}
generated quantities {
  real lambda = gamma_rng(shape, 5);
  array[N] int y = poisson_rng(rep_array(lambda, N));
  real unused = 1;
}
