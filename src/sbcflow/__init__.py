"""Simulation-based calibration of inference algorithms on Stan models."""
