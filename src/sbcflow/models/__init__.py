"""What a model can do, whichever library it is written in. `model.py` defines that seam."""
