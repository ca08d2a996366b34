"""Every rule runs this file, which hands its job to the run's warm process or else becomes the job.

Python runs this file with no site-packages, so that it starts in a few milliseconds.
"""

import marshal
import os
import socket
import sys
from contextlib import suppress


def socket_beside(config: str) -> str:
    return os.path.join(os.path.dirname(config), "warm.socket")


def send_output_to(log: str) -> None:
    """Append this process's output to a job's log, which Snakemake removes before each attempt."""
    with open(log, "ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())


def main(parent: str, config: str, log: str, *job: str) -> None:
    # Ctrl-C reaches this process too, and its traceback must not reach the terminal.
    with suppress(OSError):  # the job itself reports a log that cannot be opened
        send_output_to(log)
    with socket.socket(socket.AF_UNIX) as warm:
        is_connected = False
        # The warm process has loaded its numerical libraries for one thread.
        if os.environ.get("OMP_NUM_THREADS") == "1":
            with suppress(OSError):  # there is none, or the path is too long for a socket's address
                is_connected = not warm.connect_ex(socket_beside(config))
        if is_connected:
            warm.sendall(marshal.dumps(((log, *job), dict(os.environ))))
            status = warm.recv(1)
            sys.exit(status[0] if status else "The job was ended from outside.")
    python = sys.executable
    os.execv(python, [python, "-P", "-m", "sbcflow.workflow.jobs", parent, config, log, *job])


if __name__ == "__main__":
    main(*sys.argv[1:])
