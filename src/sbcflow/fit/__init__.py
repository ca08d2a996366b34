"""Make, check, store and rank one fit, in the same way for every method and every dataset."""
