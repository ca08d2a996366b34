"""Keep Snakemake's quiet mode from saying too much about jobs, or too little about their errors."""

import logging
import re

from sbcflow.core.lifeline import interrupted

# Exit status 3 means that the job has left its own message, which ends the run's output.
_CHATTER = re.compile(
    r"Select jobs to|Execute \d+ jobs|Touching output|Using shell|Shutting down|Exiting because"
    r"|Job \d+ has been submitted|Removing output files"
    r"|(?s:RuleException.*sbcflow.workflow.start.*exit status 3\.)"
)


def worth_saying(record: logging.LogRecord) -> bool:
    """Filter a line of Snakemake's log. A line whose event is cleared gets past quiet mode."""
    if interrupted.is_set():  # the jobs that were stopped have not failed
        return False
    fields = vars(record)
    # Only here does an executor say that a job timed out, or that sbatch refused it.
    if fields.get("event") == "job_error" and fields.get("rule_msg"):
        record.msg, fields["event"] = f"A {fields['rule_name']} job: {fields['rule_msg']}", None
    if fields.get("event") == "run_info":  # the table of jobs, which is all that a dry run has
        fields["event"] = None
    return not _CHATTER.match(str(record.msg))
