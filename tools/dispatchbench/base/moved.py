"""The import paths and names of earlier releases, which must keep working."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and the modules that hold its contents today. An empty value marks a package.
MOVED = {
    "any_comparison": "comparison.engine",
    "asv_config": "asv_results.asv_config",
    "asv_plugin.preflight": "asv_plugin.discovery",
    "commands.progress_bar": "render.progress",
    "commands.shared": "commands.flags render.progress",
    "commands.sides": "commands.target_flags",
    "commands.summaries": "comparison.summary",
    "comparison.counts": "instruments.callgrind.rule",
    "comparison.frames": "instruments.pyspy.frames",
    "comparison.gains": "workload.savings",
    "comparison.history": "history.model",
    "comparison.pairs": "instruments.timing.rule",
    "comparison.rounds": "comparison.unpaired",
    "comparison.sequential": "stats.sequential",
    "comparison.statistics": "stats.statistics",
    "comparison.steps": "history.steps",
    "comparison.timeline": "history.timeline",
    "comparison.trends": "history.trends",
    "comparison.units": "base.units",
    "comparison.verdict": "stats.verdict",
    "counted_comparison": "instruments.callgrind.instrument comparison.released",
    "errors": "base.errors",
    "explain": "comparison.profiling",
    "keeping": "workers.supervisor",
    "measure": "",
    "measure.lanes": "instruments.timing.runner",
    "measure.pyspy": "instruments.pyspy.recorder",
    "measure.regressions": "instruments.pyspy.both_sides",
    "measure.sampling_plan": "instruments.pyspy.sampling_plan",
    "measure.schedule": "instruments.timing.schedule",
    "measure.scripts": "workload.scripts",
    "measure.sweep": "instruments.timing.sweep",
    "measure.turns": "instruments.timing.pair",
    "measure.valgrind": "instruments.callgrind.valgrind",
    "measured": "",
    "measured.keeper": "child.supervisor",
    "measured.probe": "",
    "notices": "base.notices",
    "paired_comparison": "comparison.released instruments.timing.instrument",
    "process": "workers.worker workers.launcher",
    "profiles.callgrind": "instruments.callgrind.parsing",
    "profiles.diff": "profiles.frames",
    "profiles.folded": "profiles.readers.folded",
    "profiles.prices": "instruments.callgrind.prices",
    "profiles.speedscope": "profiles.readers.speedscope",
    "render.counted": "instruments.callgrind.description",
    "render.document": "render.blocks render.formats.markdown render.formats.text",
    "render.flamegraph": "profiles.flamegraph",
    "render.frames": "profiles.table",
    "render.history": "history.table",
    "render.history_page": "history.page",
    "render.overhead": "comparison.overhead_table",
    "render.pytorch_v3": "history.pytorch_v3",
    "render.scan": "workload.report",
    "render.summary": "comparison.summary",
    "results": "",
    "results.asv_store": "asv_results.store asv_results.asv_config base.case_id",
    "results.calibration": "instruments.timing.calibration",
    "results.counts": "instruments.callgrind.counts",
    "results.notes": "asv_results.notes",
    "results.pairing": "asv_results.shared_runs",
    "results.recording": "instruments.pyspy.recording",
    "results.records": "history.records",
    "results.scans": "workload.model",
    "results.trials": "instruments.timing.trials",
    "scanned": "workload.advice",
    "scanning": "workload.context_manager",
    "selection": "targets.selection",
    "storage": "base.storage base.json_files",
    "stored_comparison": "comparison.stored",
    "stored_history": "history.build",
    "suite.catalogue": "suite.catalog",
    "targets.ancestry": "history.ancestry",
    "text": "base.text",
    "threads": "base.threads",
}
# Each old name, and today's name for the same thing.
RENAMED = {
    "Keeper": "Supervisor",
    "MEASURED": "CHILD_DIR",
    "DEFAULT_LANES": "DEFAULT_CORES",
    "Lanes": "PairRunner",
    "Asked": "WorkerLike",
}


def _new_modules(name: str) -> list[str] | None:
    old = name.removeprefix("dispatchbench.")
    if old == name or (old not in MOVED and not old.startswith("measured.")):
        return None
    new = MOVED.get(old, old.replace("measured.", "child."))
    return [f"dispatchbench.{module}" for module in new.split()]


class MovedModules:
    """An import hook that serves the old paths."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (new := _new_modules(name)) is None:
            return None
        return ModuleSpec(name, self, is_package=not new)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sources = list(map(importlib.import_module, _new_modules(module.__name__) or ()))
        for source in reversed(sources):
            vars(module).update({k: v for k, v in vars(source).items() if k[:2] != "__"})
        renamed = {old: vars(module)[new] for old, new in RENAMED.items() if new in vars(module)}
        vars(module).update(renamed)
        if len(sources) == 1 and not renamed:
            # The old path gives the module itself, so that patching it has an effect.
            sys.modules[module.__name__] = sources[0]
