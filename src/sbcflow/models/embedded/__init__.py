"""What PyMC and NumPyro share: libraries that are embedded in Python, whose programs must be run."""
