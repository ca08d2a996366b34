// Every kind of Stan variable, under a prior that can be simulated exactly.
functions {
  #include twice.stanfunctions
  real thrice(real x); // in thrice.hpp
}
data {
  int N;
  vector[N] y;
}
parameters {
  vector[1] beta;
  vector[0] empty;
  matrix[2, 3] m;
  array[2] tuple(real, vector[2]) pairs;
  complex_vector[2] z;
  corr_matrix[2] C;
  real<offset=1e9> large;
}
transformed parameters {
  array[2] matrix[2, 3] doubled = {m, twice(m)};
}
model {
  beta ~ std_normal();
  for (i in 1 : 2) {
    m[i] ~ normal([1, 2, 3] + 10 * i, 1);
    pairs[i].1 ~ normal(100 * i, 1);
    pairs[i].2 ~ normal([10, 20] + 100 * i, 1);
  }
  get_real(z) ~ normal([-10, -20], 1);
  get_imag(z) ~ normal([-30, -40], 1);
  C ~ lkj_corr(2);
  large ~ normal(1e9, 1);
  y ~ normal(beta[1], 1);
}
generated quantities {
  int positive = beta[1] > 0;
  real tripled = thrice(beta[1]);
  real infinite = positive_infinity();
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | beta[1], 1);
  }
}
