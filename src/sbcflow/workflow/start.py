"""The command of every rule. It hands its job to the run's warm process, or else becomes the job.

Python runs this file with no site-packages, so that it starts in a few milliseconds.
"""

import marshal
import os
import socket
import sys


def socket_beside(config: str) -> str:
    return os.path.join(os.path.dirname(config), "warm.socket")


def _connects(warm: socket.socket, config: str) -> bool:
    try:
        warm.connect(socket_beside(config))
    except OSError:  # there is no warm process, or the path is too long for a socket's address
        return False
    return True


def main(parent: str, config: str, *job: str) -> None:
    with socket.socket(socket.AF_UNIX) as warm:
        # The warm process has loaded its numerical libraries for one thread.
        if os.environ.get("OMP_NUM_THREADS") == "1" and _connects(warm, config):
            socket.send_fds(warm, [b"."], [sys.stdout.fileno(), sys.stderr.fileno()])
            warm.sendall(marshal.dumps((job, dict(os.environ))))
            status = warm.recv(1)
            sys.exit(status[0] if status else "The job was ended from outside.")
    python = sys.executable
    os.execv(python, [python, "-P", "-m", "sbcflow.workflow.jobs", parent, config, *job])


if __name__ == "__main__":
    main(*sys.argv[1:])
