"""A study's config: its typed definition, and how it is read."""
