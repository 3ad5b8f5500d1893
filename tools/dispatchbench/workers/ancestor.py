"""A process that holds what two sides have in common, and from which their workers are forked.

Forks share their address layout and hash seed, which would otherwise make two processes of the same
program differ by a few percent. The two sides of a library also share one import of torch, and
two commits of torch on one build share its loaded libraries.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..measured import requests
from ..measured.shared_imports import IS_SHAREABLE
from .launcher import DEFAULT_TIMEOUT_S, Launcher, bytecode_dir
from .worker import Worker, WorkerError, started


@dataclass(frozen=True)
class SharedImports:
    """The modules, beside torch, that an ancestor imports for both sides."""

    by_package: Sequence[str] = ()
    """Those that the package imports. Their time counts toward each side's import."""
    by_cases: Sequence[str] = ()
    binaries: Sequence[str] = ()
    """If torch itself is compared, the ancestor loads only these libraries of it."""

    @classmethod
    def of(cls, base: Sequence[str], head: Sequence[str], by_cases: Iterable[str]) -> SharedImports:
        """A module that only one side's package imports must stay in that side's import time."""
        both = set(base) & set(head)
        is_alike = not any(map(IS_SHAREABLE.match, {*base, *head} - both))
        later = [name for name in dict.fromkeys(by_cases) if name not in both] * is_alike
        return cls([name for name in head if name in both and IS_SHAREABLE.match(name)], later)


class Ancestor(contextlib.ExitStack):
    """Any thread may use it. Its workers outlive it."""

    def __init__(
        self,
        launcher: Launcher,
        hash_seed: int,
        imports: SharedImports | None = None,
        parent: Ancestor | None = None,
    ) -> None:
        """With ``imports``, it starts to import torch at once, unless ``parent`` has done so.

        Of the launcher, only the interpreter and the environment matter.
        """
        super().__init__()
        self._launcher = replace(launcher.single_threaded(), timeout_s=DEFAULT_TIMEOUT_S)
        self._hash_seed, self._imports, self._lock = hash_seed, imports, threading.Lock()
        self._importing = requests.share_torch(
            f"{bytecode_dir()}{os.sep}", imports.binaries if imports else ()
        )
        self.has_torch, self.is_interrupted = imports is not None, False
        forked = None
        with contextlib.suppress(WorkerError):
            forked = parent._fork(launcher) if parent else None
        self._worker: Worker = self.enter_context(forked or self._bare())
        if self.has_torch:
            self._worker.send(self._importing)

    def worker(self, launcher: Launcher) -> Worker:
        """Fork a worker that has not yet imported its side."""
        with self._lock:
            if self.has_torch and not self._may_share(launcher) and not self.is_interrupted:
                # Each worker then imports torch itself, and reports the cause of any failure.
                self._worker.interrupt()
                self.has_torch, self._worker = False, self.enter_context(self._bare())
            return self._worker.fork(launcher)

    def interrupt(self) -> None:
        self.is_interrupted = True
        self._worker.interrupt()

    def _fork(self, launcher: Launcher) -> Worker | None:
        with self._lock:
            return self._worker.fork() if self.has_torch and self._may_share(launcher) else None

    def _bare(self) -> Worker:
        return Worker(self._launcher, started(self._launcher, self._hash_seed, bare=True))

    def _may_share(self, launcher: Launcher) -> bool:
        with contextlib.suppress(WorkerError):
            if imports := self._imports:
                self._imports = None
                self._worker.receive(self._importing)
                self._worker.ask(requests.share_imports(imports.by_package, imports.by_cases))
            return self._worker.ask(requests.may_fork_for([*launcher.pinned]))
        return False
