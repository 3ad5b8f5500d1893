"""Become a shell that runs the user's build, so that a supervisor ends it with the command.

python bootstrap.py shell COMMAND FOLDER LOG SOCKET_FD
"""

import os
import signal
import sys


def main() -> None:
    command, folder, log, channel = sys.argv[1:]
    os.close(int(channel))
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(folder)
    # Python ignores these two, and the shell would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # A prompt on the terminal then fails, where it would stop the build forever.
    for number in (signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    os.execve("/bin/sh", ["/bin/sh", "-c", command], {**os.environ, "PWD": folder})
