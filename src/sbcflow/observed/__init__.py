"""What is learned from a fit to observed data: predictions, scores and distances."""
