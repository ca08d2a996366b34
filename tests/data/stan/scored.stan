// A lognormal model, with switches in the data that spoil its generated quantities.
data {
  int N;
  vector<lower=0>[N] y;
  int form;
  real limit;
}
parameters {
  real mu;
}
model {
  mu ~ std_normal();
  y ~ lognormal(mu, 1);
}
generated quantities {
  if (mu > limit) {
    reject("mu is past the limit");
  }
  vector[N] log_lik;
  for (n in 1 : N) {
    if (form == 0) {
      log_lik[n] = lognormal_lpdf(y[n] | mu, 1);
    } else if (form == 1) { // another density of y
      log_lik[n] = exponential_lpdf(y[n] | exp(-mu));
    } else if (form == 2) { // no Jacobian
      log_lik[n] = normal_lpdf(log(y[n]) | mu, 1);
    } else { // no constant
      log_lik[n] = -0.5 * square(log(y[n]) - mu) - log(y[n]);
    }
  }
  array[N] real y_rep = lognormal_rng(rep_vector(mu, N), 1);
}
