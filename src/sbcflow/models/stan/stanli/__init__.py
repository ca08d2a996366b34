"""Evaluate a Stan program's log density in this process, with the interpreter stanli."""
