"""Do a job in a new Python: `<Snakemake's process id> <config> <log> <verb> <wildcards>...`."""

import os
import sys

from sbcflow.workflow.jobs import main, tune

tune()
sys.exit(main(lambda: os.getppid() != int(sys.argv[1]), *sys.argv[2:]))
