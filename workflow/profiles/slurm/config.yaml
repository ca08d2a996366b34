# ./run snakemake --profile workflow/profiles/slurm
# Account, partition, time and memory belong in the study's `resources`: see docs/cluster.md.

executor: slurm
# Jobs in the queue at once. With `batch_size: auto`, a cell is shared among up to this many.
jobs: 50
# A job that ran out of time or memory gets twice of each, and goes on from its finished fits.
retries: 3
# One job's failure does not hold up the others.
keep-going: true
# Seconds to wait for a file to appear on a shared file system.
latency-wait: 60
