"""Noticing which of an overlay's files the code reads, and writing any that the overlay deferred.

The hooks slow down some calls and cannot be removed, so a process that times cases has none. It
finds the files that the processes which tried the import and inspected the cases have written.

Only reads through Python are seen. A file that only C code opens is never named as a change, and is
there only if the overlay started with it. The latter also holds for a file that is first read after
the import, under a command that inspects no cases.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from .errors import UserError

VARIABLE = "DISPATCHBENCH_WATCH_FILES"
OWN_FOLDER = ".dispatchbench"
DEFERRED = f"{OWN_FOLDER}/deferred.json"
"""In an overlay, this maps each file that was not written at the start to its mode and blob."""
READ = 0
"""The line that a case is said to run in a file that it reads."""

_SYMLINK = "120000"
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", "exec", "ctypes.dlopen", "subprocess.Popen", *_LISTINGS})
# These have no audit event, and code often asks whether a file exists before it opens it.
_PROBES = ("stat", "lstat", "access")

_listeners: list[Callable[[str], object]] = []


@contextlib.contextmanager
def listening(listener: Callable[[str], object]) -> Iterator[None]:
    """Call ``listener`` with the path in the repository of each file that the block reads."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class FileWatch:
    def __init__(self, overlay: str, checkout: str, packages: list[str], log: str) -> None:
        """``log`` gets the path of each file that this process, a fork or a child reads."""
        self._top, self._checkout, self._log = f"{overlay}/", checkout, log
        self._packages = tuple(f"{folder}/" for folder in packages)
        self._busy = threading.local()
        self._seen: dict[tuple[str, bool], list[str]] = {}

    def start(self) -> None:
        sys.addaudithook(self._on_event)
        for name in _PROBES:
            probe = partial(self._probe, original := getattr(os, name))
            setattr(os, name, probe)
            for supports in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                supports.update([probe] * (original in supports))
        # Python 3.10's pathlib keeps its own reference.
        if accessor := getattr(sys.modules.get("pathlib"), "_NormalAccessor", None):
            accessor.stat = os.stat

    def _probe(self, original: Callable[..., Any], path: Any, *more: Any, **options: Any) -> Any:
        self._notice(path, False)
        return original(path, *more, **options)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            # A module with cached bytecode is run without opening its source.
            self._notice(getattr(arguments[0], "co_filename", arguments[0]), event in _LISTINGS)

    def _notice(self, given: object, listed: bool) -> None:
        if not isinstance(given, str | bytes | os.PathLike) or vars(self._busy):
            return
        self._busy.now = True
        try:
            path = ""
            with contextlib.suppress(OSError):  # The working folder may be gone.
                path = os.path.abspath(os.fsdecode(given))
            is_module = path.endswith(".py") and path.startswith(self._packages)
            if f"{path}/".startswith(self._top) and not is_module:
                if (path, listed) not in self._seen:
                    self._seen[path, listed] = self._first_use(path, listed)
                for listener in _listeners:
                    for name in self._seen[path, listed]:
                        listener(name)
        finally:
            del self._busy.now

    def _first_use(self, path: str, listed: bool) -> list[str]:
        """Provide and log the path, and whatever it leads to through symlinks."""
        names: list[str] = []
        while f"{path}/".startswith(self._top) and path[len(self._top) :] not in names:
            names.append(path[len(self._top) :])
            if not f"{path}/".startswith(self._packages):
                self._provide(names[-1], listed)
            path = os.path.realpath(path)
        with contextlib.suppress(OSError), open(self._log, "ab") as log:
            log.write(b"".join(os.fsencode(name) + b"\0" for name in names))
        return names

    @cached_property
    def _deferred(self) -> dict[str, tuple[str, str]]:
        with open(self._top + DEFERRED, "rb") as file:
            return dict(json.load(file))

    def _provide(self, name: str, listed: bool) -> None:
        """Write a file, or make a folder. A folder that is listed gets all its direct entries."""
        if not listed and os.path.lexists(self._top + name):
            return
        start = f"{name}/".lstrip("/")
        for path in self._deferred:
            if start.startswith(f"{path}/"):
                self._write(path)
            elif path.startswith(start):
                child, is_folder, _ = path[len(start) :].partition("/")
                os.makedirs(self._top + start + child * (listed and bool(is_folder)), exist_ok=True)
                if not listed:
                    return
                if not is_folder:
                    self._write(path)

    def _write(self, name: str) -> None:
        import subprocess

        if os.path.lexists(file := self._top + name):
            return
        mode, blob = self._deferred[name]
        os.makedirs(os.path.dirname(file), exist_ok=True)
        # A git hook's variables would point git at another repository.
        environ = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
        new = f"{self._log}-{os.getpid()}-{threading.get_ident()}"
        with open(new, "w+b") as output:
            command = ["git", "-C", self._checkout, "cat-file", "blob", blob]
            done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, env=environ)
            if done.returncode:
                os.unlink(new)
                cause = os.fsdecode(done.stderr).strip().partition("\n")[0]
                raise UserError(f"git cannot supply {name}, which the code reads: {cause}")
            os.chmod(new, 0o755 if mode.endswith("755") else 0o644)
            if mode == _SYMLINK:
                output.seek(0)
                os.unlink(new)
                os.symlink(output.read(), new)
        # Another process may be reading the file, so it appears whole.
        os.replace(new, file)
