"""Models that are written in Stan."""
