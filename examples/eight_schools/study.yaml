# Eight schools in PyMC and in NumPyro, from each model's file and the data alone.
name: eight_schools
models:
  pymc: {pymc: schools_pymc.py, observed: data.json}
  numpyro: {numpyro: schools_numpyro.py, observed: data.json}
grid:
  - {models: [pymc, numpyro], algorithms: [meanfield, fullrank], simulations: 200, posterior: true}
