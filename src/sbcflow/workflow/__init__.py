"""What Snakemake needs: the inputs of its rules, the jobs, their batches and their progress."""
