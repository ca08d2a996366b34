"""The statistics, as plain functions on arrays. K is `max_rank` + 1, the number of possible ranks.

They know nothing of Snakemake, the models or the config.
"""
