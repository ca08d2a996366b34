"""Run one algorithm on one simulation: timing, retries, thinning and ranking, for every method."""
