"""What PyMC and NumPyro share: they are embedded in Python, so their programs must be run."""
