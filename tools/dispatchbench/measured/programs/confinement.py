"""The conditions of a program: in its scratch copy, on the CPU, offline, and with no build."""

import contextlib
import ipaddress
import logging
import os
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.util import spec_from_file_location
from typing import Any
from unittest.mock import patch

import torch

from ..pinning import pinned_folders
from .model import IS_TEST, Program

_folders: set[str] = set()
"""The scratch copies that this process has imported from."""


class Refused(BaseException):
    """This is no ``Exception``, after which the program would try again, or take another path."""


@contextlib.contextmanager
def confined(program: Program) -> Iterator[None]:
    _prepare_process()
    _forget_clashing_modules(program)
    folder, path = os.getcwd(), sys.path[:]
    finder: Any = _TestModules(program.folder)
    os.chdir(program.folder)
    # `python -m pytest` would have the folder on its path.
    sys.path.insert(0, program.folder)
    sys.meta_path.insert(0, finder)
    look_up = patch.object(socket, "getaddrinfo", _local(socket.getaddrinfo, lambda *a: a[0]))
    connect = patch.object(socket.socket, "connect", _local(socket.socket.connect, _host))
    start = patch.object(subprocess.Popen, "__init__", _not_building(subprocess.Popen.__init__))
    try:
        with look_up, connect, start:
            yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = path
        os.chdir(folder)


def settle() -> None:
    """Undo what a program has set up that would spoil a measurement."""
    # Both sides share one core, on which more threads would only wait for each other.
    torch.set_num_threads(1)
    # pytest keeps every record that is logged, which would look like a leak.
    root = logging.getLogger()
    kept = [each for each in root.handlers if not type(each).__module__.startswith("_pytest")]
    root.handlers[:] = kept or [logging.NullHandler()]


def is_test(program: Program, file: str) -> bool:
    inside = (file.removeprefix(f) for f in pinned_folders().values() if file.startswith(f"{f}/"))
    is_own = file.startswith(f"{program.folder}/") or any(map(IS_TEST.search, inside))
    return is_own and os.path.isfile(file)


@cache
def _prepare_process() -> None:
    # The worker's own folder is removed with it, even if no teardown runs.
    os.environ["TMPDIR"] = tempfile.tempdir = os.getcwd()
    # A git hook's variables would point a test's git commands at the checkout.
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        os.environ.pop(name, None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")


def _forget_clashing_modules(program: Program) -> None:
    """Two files may have one module name, in two scratch copies or in two folders of one."""
    file = os.path.join(program.folder, program.file)
    others = tuple(f"{folder}/" for folder in _folders - {program.folder})
    _folders.add(program.folder)
    for name, module in list(sys.modules.items()):
        own = str(getattr(module, "__dict__", {}).get("__file__"))
        is_namesake = own != file and own.startswith(f"{program.folder}/")
        if own.startswith(others) or (is_namesake and f"{name}.py" == os.path.basename(file)):
            del sys.modules[name]


def _host(own: socket.socket, address: Any) -> Any:
    return address[0] if own.family in (socket.AF_INET, socket.AF_INET6) else None


def _local(function: Callable[..., Any], host_in: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*arguments: Any, **named: Any) -> Any:
        host = named.get("host") or (host_in(*arguments) if arguments else None)
        if host and not _is_local(os.fsdecode(host)):
            raise Refused(f"it needs the network, for {os.fsdecode(host)}")
        return function(*arguments, **named)

    return checked


def _not_building(start: Callable[..., None]) -> Callable[..., None]:
    """torch runs ninja whenever it loads an extension that is built on demand, in minutes."""

    def checked(process: Any, args: Any, *more: Any, **named: Any) -> None:
        if isinstance(args, list) and args[:2] == ["ninja", "-v"]:
            where: Any = {name: named.get(name) for name in ("cwd", "env")}
            plan = subprocess.run(["ninja", "-n"], capture_output=True, check=False, **where)
            if b"[1/" in plan.stdout:
                # torch would otherwise take the extension for built, in the next test.
                with contextlib.suppress(KeyError, AttributeError):
                    sys.modules["torch.utils.cpp_extension"].JIT_EXTENSION_VERSIONER.entries.clear()
                raise Refused("it needs to build an extension")
        start(process, args, *more, **named)

    return checked


def _is_local(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host in ("localhost", socket.gethostname())


class _TestModules:
    """Imports the tests that lie inside a package from the scratch copy, which may be newer."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        for package, folder in pinned_folders(relative=True).items():
            if name.startswith(f"{package}."):
                inside = name.removeprefix(package).replace(".", "/")
                for ending in filter(IS_TEST.search, (f"{inside}/__init__.py", f"{inside}.py")):
                    if os.path.isfile(file := os.path.join(self._folder, folder + ending)):
                        return spec_from_file_location(name, file)
        return None
