# NumPyro's NUTS, checked through the method `python`. It needs: pip install numpyro
name: numpyro
alpha: 0.001
models:
  normal: {simulator: simulator.py}
algorithms:
  numpyro: {method: python, file: numpyro_nuts.py}
grid:
  - {models: normal, algorithms: numpyro, N: 10, simulations: 200}
