"""Import torch once, and fork a supervisor for each request, until CHANNEL_FD closes.

    python bootstrap.py ancestor CHANNEL_FD < PLAN

A request is the path of a supervisor's folder, together with its stop socket and its children's
sockets. The plan names more modules to import, and the packages that only a child may.
"""

import contextlib
import gc
import importlib
import json
import os
import re
import socket
import sys

from . import pinning, supervisor
from .forks import Fork, can_fork
from .timing import import_time

# These are slow to import, and no library needs to configure them first. torch's helpers for its
# own tests are left out, because they change torch's settings.
IS_SHAREABLE = re.compile(r"(?!torch\.testing\._internal)(torch|numpy|scipy|sympy|pytest)(\.|$)")
CHILDREN_FILE = "children.json"
_MOST_PATH_BYTES, _MOST_SOCKETS = 4096, 3


def main() -> None:
    os.setpgid(0, 0)
    channel, plan = socket.socket(fileno=int(sys.argv[1])), json.load(sys.stdin)
    pinning.cache_bytecode_in(plan["bytecode"])
    gc.disable()
    is_shared = False
    # If this fails, each child tries it again, and reports the cause.
    with contextlib.suppress(Exception):
        importlib.import_module("torch")
        import_time.shared_ns = sum(map(_import, plan["by_package"]))
        for module in plan["by_cases"]:
            _import(module)
        # torch imports the libraries that register themselves as its device backends.
        is_shared = can_fork() and sys.modules.keys().isdisjoint(plan["packages"])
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


def _import(module: str) -> float:
    """Some names in `sys.modules` cannot be imported, because other modules put them there."""
    with contextlib.suppress(ImportError):
        return 0.0 if module in sys.modules else import_time.own_ns(module)
    return 0.0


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
