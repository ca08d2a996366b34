"""What the methods that work on a log density in Python have in common."""
