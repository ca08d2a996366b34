"""Compile Stan programs with CmdStan, and run them."""
