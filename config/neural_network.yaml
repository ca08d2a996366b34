# A network with one hidden layer, on inputs with a gap. docs/algorithm-studies.md has the findings.

name: neural_network
seed: 1
alpha: 0.001

models:
  width_4: &network
    stan: stan/neural_network.stan
    simulator: scripts/simulators/neural_network.py
    data: data/neural_network/width_4.json
    # The weights are not identified, so only the function and the log-likelihood are ranked.
    variables: [f_gap, f_outside]
    log_density: false
    observed: data/neural_network/observed.json  # from scripts/neural_network_data.py
    held_out: data/neural_network/held_out.json
    predictor: x
    reference: false
  width_16: {<<: *network, data: data/neural_network/width_16.json}
  width_64: {<<: *network, data: data/neural_network/width_64.json}
  width_512: {<<: *network, data: data/neural_network/width_512.json}

algorithms:
  # Short runs keep the study quick. They hold several times the 99 draws that are ranked.
  nuts: {chains: 2, iter_warmup: 150, iter_sampling: 250}
  meanfield: {draws: 500}
  ensemble: {tol_obj: 0.001}
  neural_linear: {method: python, file: scripts/methods/neural_linear.py, draws: 500}

grid:
  - models: [width_4, width_16, width_64]
    algorithms: [nuts, meanfield, ensemble, neural_linear]
    N: 20
    simulations: 100
  # For its bands on the observed data, which show whether mean-field goes flat.
  - models: width_512
    algorithms: meanfield
    N: 20
    simulations: 5
