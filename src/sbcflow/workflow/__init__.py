"""What the Snakemake rules call: a study's plan, and the jobs that carry it out."""
