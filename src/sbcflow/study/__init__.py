"""A study's plan, the fingerprints of its work, and the layout of its results."""
