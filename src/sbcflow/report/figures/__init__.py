"""Figures, as Matplotlib objects that are saved as PNG and PDF."""
