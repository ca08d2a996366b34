# Snakemake applies this to every run. It must lie beside the Snakefile to be found.

# The default scheduler solves an integer program whenever a job ends.
scheduler: greedy
# sbcflow shows progress in fits, and each job's error. `--quiet host` brings back the job lines.
quiet: [rules, progress, host]
# After a kill, the same command goes on. sbcflow's own lock refuses a second run of one study.
rerun-incomplete: true
nolock: true
