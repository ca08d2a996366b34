"""Derive a simulator from a Stan program, by rewriting it as four other Stan programs."""
