// The states are drawn in transformed data, whose random numbers depend on the seed alone.
transformed data {
  matrix[4, 40] log_omegas = to_matrix(2 * sin(linspaced_vector(160, 1, 160)), 4, 40);
  matrix[4, 4] Gamma = [[0.4, 0.3, 0.2, 0.1], [0.1, 0.6, 0.3, 0], [0.3, 0.3, 0.3, 0.1],
                        [0.2, 0.1, 0.2, 0.5]];
  vector[4] rho = [0.1, 0.2, 0.3, 0.4]';
  array[40] int drawn = hmm_latent_rng(log_omegas, Gamma, rho);
}
generated quantities {
  matrix[4, 40] chances = hmm_hidden_state_prob(log_omegas, Gamma, rho);
  array[40] int states = drawn;
}
