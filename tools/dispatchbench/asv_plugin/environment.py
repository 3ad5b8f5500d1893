"""asv's environment. "Installing" a commit selects its overlay and its binaries."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.environment import Environment, ExistingEnvironment

from ..base.errors import InputError
from ..measured import requests
from ..targets.installation import Installation, build_id, locate
from ..targets.side import Side
from ..workers.worker import WorkerError
from .invocation import current

NAME = "dispatchbench"


class UnusableCommitError(util.ProcessError, util.UserError):
    """A ``ProcessError`` so that `asv run` continues, and a ``UserError`` to avoid a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__([], 1, "", "")
        self._message = message

    def __str__(self) -> str:
        return self._message


class OverlayEnvironment(Environment):
    tool_name = NAME
    matches_python_fallback = False

    def __init__(
        self,
        conf: Any,
        python: str,
        requirements: dict[str, str],
        tagged_env_vars: dict[tuple[str, str], str],
    ) -> None:
        self.side: Side | None = None
        # asv's constructor reads this before it sets it.
        self._requirements: dict[str, str] = {}
        if current().quick:
            # asv adds the variable to the name, so a quick run never replaces real results.
            tagged_env_vars = {**tagged_env_vars, ("nobuild", "DISPATCHBENCH_QUICK"): "1"}
        own_python = f"{sys.version_info.major}.{sys.version_info.minor}"
        super().__init__(conf, own_python, {}, tagged_env_vars)

    @property
    def name(self) -> Any:
        """Include the build in the name, so that two builds' results never replace each other."""
        resolver, python = current().resolver, Path(sys.executable)
        package, version = resolver.package, locate(python, "torch").version
        build = build_id(python, package)
        # The checkout's own build changes with the commit, so it must not change the name.
        if resolver.checkout and resolver.builds.current and resolver.builds.current.is_local:
            build = build_id(python, package, of_package=Installation(package, None, ()).build_id)
            version = "" if package == "torch" else version
        parts = [super().name, f"torch{version}", *[package] * (package != "torch"), build]
        return util.sanitize_filename("-".join(parts))

    @property
    def installed_commit_hash(self) -> str | None:
        return self.side.provenance.id if self.side else None

    def create(self) -> None:
        """There is nothing to create."""

    def checkout_project(self, repo: Any, commit_hash: str) -> None:
        """Do nothing: a stored profile names overlay files, so `asv profile` needs no checkout."""

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self.side = None
        try:
            self.side = current().side(commit_hash)
        except InputError as error:
            log.error(str(error))
            raise UnusableCommitError(f"Cannot measure commit {commit_hash[:8]}.") from error
        self._set_commit_hash(commit_hash)

    def run(self, args: list[str], **kwargs: Any) -> Any:
        assert self.side is not None
        launcher, worker = self.side.launcher, current().preparer.idle_worker(self.side)
        # This saves an import of torch. If it fails, asv's own script reports why.
        with contextlib.suppress(WorkerError):
            if worker and args[1:2] == ["discover"] and not self.env_vars:
                return worker.ask(requests.asv_discovery(args[2:]))
        environ = launcher.environ({**kwargs.pop("env", os.environ), **self._global_env_vars})
        # asv's script would put this first on sys.path, unseen by our check of what is imported.
        environ.pop("ASV_PYTHONPATH", None)
        return util.check_output(launcher.command(args), env=environ, **kwargs)


def side_in(env: Any) -> Side | None:
    """Return the side that an environment measures, if it is ours or uses this interpreter."""
    if isinstance(env, ExistingEnvironment) and Path(env._executable) == Path(sys.executable):
        return current().installed_side()
    return env.side if isinstance(env, OverlayEnvironment) else None
