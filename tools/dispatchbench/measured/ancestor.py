"""Import torch once, and fork a supervisor for each request, until CHANNEL_FD closes.

    python bootstrap.py ancestor CHANNEL_FD BYTECODE_FOLDER PACKAGE...

A request is the path of a supervisor's folder, together with its stop socket and its children's
sockets. The PACKAGES are those that each child must import for itself.
"""

import contextlib
import gc
import importlib
import json
import os
import socket
import sys

from . import pinning, supervisor
from .forks import Fork, can_fork

CHILDREN_FILE = "children.json"
_MOST_PATH_BYTES, _MOST_SOCKETS = 4096, 3


def main() -> None:
    os.setpgid(0, 0)
    channel, packages = socket.socket(fileno=int(sys.argv[1])), sys.argv[3:]
    pinning.cache_bytecode_in(sys.argv[2])
    gc.disable()
    is_shared = False
    # If this fails, each child tries it again, and reports the cause.
    with contextlib.suppress(Exception):
        importlib.import_module("torch")
        # torch imports the libraries that register themselves as its device backends.
        is_shared = can_fork() and sys.modules.keys().isdisjoint(packages)
    gc.freeze()
    gc.enable()
    while True:
        path, sockets, *_ = socket.recv_fds(channel, _MOST_PATH_BYTES, _MOST_SOCKETS)
        if not path:
            os._exit(0)
        if not Fork.start():
            channel.close()
            _become_supervisor(os.fsdecode(path), sockets, is_shared)
            return
        for descriptor in sockets:
            os.close(descriptor)


def _become_supervisor(folder: str, sockets: list[int], is_shared: bool) -> None:
    os.setpgid(0, 0)
    stop_fd, *channels = sockets
    os.write(stop_fd, b"%d" % os.getpid())
    with open(os.path.join(folder, CHILDREN_FILE), "rb") as file:
        children = [{**c, "channel": fd} for c, fd in zip(json.load(file), channels, strict=True)]
    sys.argv[1:] = [str(stop_fd), folder, json.dumps(children)]
    if not is_shared:
        for descriptor in sockets:
            os.set_inheritable(descriptor, True)
        os.execv(sys.executable, [sys.executable, sys.argv[0], "supervisor", *sys.argv[1:]])
    supervisor.main()
