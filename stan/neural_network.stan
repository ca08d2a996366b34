// Regression on one input by one hidden layer of tanh units, with known noise.
// The parameters are standard normals, which `network` scales.
functions {
  vector network(vector x, vector slope, vector shift, vector weight, real bias, real gain) {
    matrix[rows(x), rows(slope)] input = x * slope' + rep_matrix(shift', rows(x));
    return bias + tanh(gain * input) * weight / sqrt(rows(weight));
  }
}
data {
  int<lower=0> N;
  vector[N] x;
  vector[N] y;
  int<lower=1> width;
  real<lower=0> gain; // the prior sd of the hidden layer's weights
  real<lower=0> noise;
}
parameters {
  vector[width] slope;
  vector[width] shift;
  vector[width] weight;
  real bias;
}
model {
  slope ~ std_normal();
  shift ~ std_normal();
  weight ~ std_normal();
  bias ~ std_normal();
  y ~ normal(network(x, slope, shift, weight, bias, gain), noise);
}
generated quantities {
  // The weights are not identified, so the function is ranked: in the inputs' gap and either side.
  real f_gap = network([0]', slope, shift, weight, bias, gain)[1];
  vector[2] f_outside = network([-1.5, 1.5]', slope, shift, weight, bias, gain);
  vector[N] log_lik;
  {
    vector[N] fitted = network(x, slope, shift, weight, bias, gain);
    for (n in 1 : N) {
      log_lik[n] = normal_lpdf(y[n] | fitted[n], noise);
    }
  }
}
