"""Running a round's cases one after another in a worker, in place of asv's fork server.

A fork of a process that holds torch costs more than timing a case does. And what torch imports at
a first `__torch_dispatch__` call, which takes over a second, each fork would import again.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from asv import util
from asv.runner import Spawner

from ..base.case_id import case_of
from ..targets.side import CaseInfo
from ..workers.launcher import Launcher
from ..workers.pool import WorkerPool
from ..workers.worker import Worker, WorkerError, WorkerHung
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
        self._pool = WorkerPool({case.id: case.process for case in cases.values()}, self._start)

    def run(
        self, name: str, params_str: str, profile_path: str, result_file_name: str, **more: Any
    ) -> Any:
        """Return the benchmark's output and its exit status."""
        if (case := case_of(name)) is None or case not in self._cases:
            return self._asvs.run(name, params_str, profile_path, result_file_name, **more)
        arguments = [self.benchmark_dir, name, params_str, profile_path, result_file_name]

        def run_in(worker: Worker, case: str) -> Any:
            try:
                return worker.ask("asv_benchmark", more["timeout"], arguments=arguments)
            except WorkerHung:
                return "", util.TIMEOUT_RETCODE
            except WorkerError as error:
                return f"\ndispatchbench: {json.dumps({'failed': str(error)})}", 1

        return self._pool.run(case, run_in)

    def close(self) -> None:
        self._pool.close()

    def _start(self, group: str) -> Worker:
        # asv imports the whole suite, which loads the cases file if one is named.
        needed = any(c.needs_cases_file for c in self._cases.values() if c.process == group)
        return Worker(self._launcher if needed else replace(self._launcher, cases_file=None))

    @cached_property
    def _asvs(self) -> Any:
        """For a benchmark of the user's own that lies in the suite's folder."""
        spawner = self._start_asvs()
        self._pool.callback(spawner.close)
        return spawner
