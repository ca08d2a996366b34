"""The command line and the Python interface. Both do their work through Snakemake."""
