"""Forking a new worker from this one, with a supervisor and a socket of its own."""

import contextlib
import os
import socket

from . import supervisor
from .forks import Fork, move_to
from .session import Session


def fork_worker(session: Session, folder: str, cores: list[int]) -> bool:
    """Receive a supervisor's two sockets, and fork it. Return True in the worker that it forks."""
    stop_fd, channel = socket.recv_fds(session.channel, 1, 2)[1]
    session.supervisors = [pid for pid in session.supervisors if not _is_reaped(pid)]
    # Forking takes milliseconds, which must not interrupt a pair on another core.
    own_cores = move_to(cores)
    if fork := Fork.start():
        move_to(own_cores)
        session.supervisors.append(fork.pid)
        os.close(stop_fd)
        os.close(channel)
        return False
    os.dup2(channel, session.channel.fileno(), inheritable=False)
    os.close(channel)
    os.write(stop_fd, b"%d" % os.getpid())
    supervisor.supervise(stop_fd, session.channel.fileno(), folder)
    # A program that has chosen a working folder keeps it.
    if os.getcwd() == session.folder:
        os.chdir(os.path.join(folder, supervisor.WORK))
        session.folder = os.getcwd()
    return True


def _is_reaped(pid: int) -> bool:
    with contextlib.suppress(ChildProcessError):
        return bool(os.waitpid(pid, os.WNOHANG)[0])
    return True
