"""A study's results for people to read: in the terminal, and as one page."""
