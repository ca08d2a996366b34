// A normal mean, with a switch in the data that makes things go wrong.
data {
  int N;
  vector[N] y;
  int<lower=0> trouble;
}
parameters {
  real mu;
  real other;
}
model {
  mu ~ std_normal();
  if (trouble != 1) { // 1: a flat direction, and so no usable Hessian
    other ~ std_normal();
  }
  if (trouble == 2) {
    reject("cannot start");
  }
  while (trouble == 3) { // never ends
    target += 0.0;
  }
  if (trouble == 4) { // never ends, once a search has come near the mode from one side
    real spins = 0;
    while (other > 0 && other < 1 && abs(mu) < 50) {
      spins += 1;
    }
  }
  if (trouble == 5 && mu > 1e-3 && other > 1e-3) { // ends the process in one quadrant
    fatal_error("died");
  }
  if (trouble == 6) { // a saddle where other is 0
    target += square(other);
  }
  if (trouble != 7) { // 7: the data are ignored
    y ~ normal(mu, 1);
  }
}
generated quantities {
  vector[N] log_lik = -0.5 * square(y - mu);
  real tiny = trouble == 8 ? exp(-720) : 0; // 8: a subnormal number
}
