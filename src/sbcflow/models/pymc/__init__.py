"""Models in PyMC and Bambi. Only `model.py` can be imported without PyMC."""
