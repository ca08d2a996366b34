"""Look at one fit closely: its checks, its predictions, and its distance from a reference."""
