"""Read a Stan program as a tree, answer questions about it, and rewrite it as other Stan."""
