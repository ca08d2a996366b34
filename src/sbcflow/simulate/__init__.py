"""Draw true values and their datasets with the user's simulator."""
