"""Finished fits under their fingerprints, and the rank files made from them."""

# Of everything in a results folder. A change needs a migration, or a reader for both versions.
FORMAT_VERSION = 1
