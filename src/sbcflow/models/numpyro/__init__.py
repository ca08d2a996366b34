"""Models in NumPyro. Only `model.py` can be imported without NumPyro."""
