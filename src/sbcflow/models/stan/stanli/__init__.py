"""Run a Stan program in this process with the interpreter stanli, which needs no compiler."""
