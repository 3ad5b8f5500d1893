"""Running a round's cases one after another in a worker, in place of asv's fork server.

Forking a process that has imported torch costs more than timing a case. Each fork would also repeat
the imports that torch makes at its first `__torch_dispatch__` call, which take over a second.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from asv import util
from asv.runner import Spawner

from ..base.case_id import benchmark_of, case_of
from ..measured import requests
from ..targets import gpu
from ..targets.side import Side
from ..workers.pool import WorkerPool
from ..workers.worker import Worker, WorkerError, WorkerHung
from .environment import side_in


def choose(original: Callable[..., Any], env: Any, folder: str, launch_method: str | None) -> Any:
    """Replace asv's ``get_spawner``. ``--launch-method spawn`` still starts a process per case."""
    side, start_fallback = side_in(env), partial(original, env, folder, launch_method)
    if side is None or launch_method == "spawn":
        return start_fallback()
    return _WorkerSpawner(env, folder, side, start_fallback)


class _WorkerSpawner(Spawner):
    def __init__(
        self, env: Any, folder: str, side: Side, start_fallback: Callable[[], Any]
    ) -> None:
        super().__init__(env, folder)
        self._launcher = replace(side.launcher, variables=env.env_vars)
        self._side, self._cases, self._start_fallback = side, side.cases, start_fallback
        self._pool = WorkerPool({c.id: c.process for c in side.cases.values()}, self._start)
        self._on_gpu: set[str] = set()
        # asv names each size of a sweep by its position.
        self._sizes = {
            f"{name}-{position}": case
            for name, cases in groupby(side.cases, benchmark_of)
            for position, case in enumerate(cases)
        }

    def run(
        self, name: str, params_str: str, profile_path: str, result_file_name: str, **more: Any
    ) -> Any:
        """Return the benchmark's output and its exit status."""
        case = self._sizes.get(name) or case_of(name)
        if case and case not in self._cases and self._side.provenance.types is not None:
            # This commit is older than the type, or than its support for the call.
            Path(result_file_name).write_text("NaN", encoding="ascii")
            return f"\ndispatchbench: {json.dumps({'skipped': self._side.why_missing(case)})}", 0
        if case is None or case not in self._cases:
            return self._fallback.run(name, params_str, profile_path, result_file_name, **more)
        arguments = [self.benchmark_dir, name, params_str, profile_path, result_file_name]

        def run_in(worker: Worker, case: str) -> Any:
            try:
                return worker.ask(requests.asv_benchmark(arguments), more["timeout"])
            except WorkerHung:
                return "", util.TIMEOUT_RETCODE
            except WorkerError as error:
                return f"\ndispatchbench: {json.dumps({'failed': str(error)})}", 1

        if (info := self._cases[case]).device == "cuda" and not info.skip_reason:
            self._make_room(info.process)
        return self._pool.run(case, run_in)

    def _make_room(self, group: str) -> None:
        if not gpu.has_room_for(self._side.provenance, len(self._on_gpu | {group})):
            self._pool.close()
            self._on_gpu.clear()
            self.__dict__.pop("_fallback", None)
        self._on_gpu.add(group)

    def close(self) -> None:
        self._pool.close()

    def _start(self, group: str) -> Worker:
        # asv imports the whole suite, which loads the cases file if one is named.
        needed = any(c.needs_cases_file for c in self._cases.values() if c.process == group)
        built_in = replace(self._launcher, cases_file=None, own_cases={})
        return Worker(self._launcher if needed else built_in)

    @cached_property
    def _fallback(self) -> Any:
        """Start asv's own spawner, for any benchmark in the suite's folder that is not our case."""
        spawner = self._start_fallback()
        self._pool.callback(spawner.close)
        return spawner
