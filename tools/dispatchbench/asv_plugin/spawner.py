"""Running a round's cases one after another in a worker, in place of asv's fork server.

A fork of a process that holds torch costs more than timing a case does. And what torch imports at
a first `__torch_dispatch__` call, which takes over a second, each fork would import again.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from asv import util
from asv.runner import Spawner

from ..process import Launcher, Worker, WorkerError, WorkerHung
from ..results.asv_store import BENCHMARK_PREFIX
from ..targets.side import CaseInfo
from .environment import side_in


def choose(original: Callable[..., Any], env: Any, folder: str, launch_method: str | None) -> Any:
    """Stands in for asv's ``get_spawner``. ``--launch-method spawn`` still starts one a case."""
    side = side_in(env)
    if side is None or launch_method == "spawn":
        return original(env, folder, launch_method)
    launcher = replace(side.launcher, variables=env.env_vars)
    return _InWorkers(
        env, folder, launcher, side.cases, lambda: original(env, folder, launch_method)
    )


class _InWorkers(Spawner):
    def __init__(
        self,
        env: Any,
        folder: str,
        launcher: Launcher,
        cases: Mapping[str, CaseInfo],
        start_asvs: Callable[[], Any],
    ) -> None:
        super().__init__(env, folder)
        self._launcher, self._cases, self._start_asvs = launcher, cases, start_asvs
        self._workers: dict[str, Worker] = {}
        self._running = contextlib.ExitStack()

    def run(
        self, name: str, params_str: str, profile_path: str, result_file_name: str, **more: Any
    ) -> Any:
        """The benchmark's output and its exit status."""
        case = self._cases.get(name.removeprefix(BENCHMARK_PREFIX))
        if case is None:
            return self._asvs.run(name, params_str, profile_path, result_file_name, **more)
        worker = self._workers.get(case.process)
        if worker is None or not worker.alive:
            # asv imports the whole suite, and a cases file with it if one is named.
            cases_file = self._launcher.cases_file if case.needs_cases_file else None
            launcher = replace(self._launcher, cases_file=cases_file)
            worker = self._workers[case.process] = self._running.enter_context(Worker(launcher))
        arguments = [self.benchmark_dir, name, params_str, profile_path, result_file_name]
        try:
            return worker.ask("asv_benchmark", more["timeout"], arguments=arguments)
        except WorkerHung:
            return "", util.TIMEOUT_RETCODE
        except WorkerError as error:
            return f"\ndispatchbench: {json.dumps({'failed': str(error)})}", 1

    def close(self) -> None:
        self._running.close()

    @cached_property
    def _asvs(self) -> Any:
        """For a benchmark of the user's own that lies in the suite's folder."""
        spawner = self._start_asvs()
        self._running.callback(spawner.close)
        return spawner
