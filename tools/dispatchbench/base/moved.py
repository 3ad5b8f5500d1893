"""The import paths and names of earlier releases, which must keep working."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old modules, and the modules that hold their contents today. A `*` repeats the last part of the
# old name, and an empty value marks a package.
MOVED = {
    "measure measured measured.probe results": "",
    "asv_plugin.preflight": "asv_plugin.discovery",
    "asv_config results.notes": "asv_results.*",
    "results.pairing": "asv_results.shared_runs",
    "results.asv_store": "asv_results.store asv_results.asv_config base.case_id",
    "comparison.units errors notices text threads": "base.*",
    "storage": "base.storage base.json_files",
    "measured.keeper": "child.supervisor",
    "commands.shared": "commands.flags render.progress base.signals",
    "commands.sides": "commands.target_flags",
    "render.summary": "comparison.*",
    "any_comparison": "comparison.engine",
    "render.overhead": "comparison.overhead_table",
    "explain": "comparison.profiling comparison.saved_profiles comparison.released",
    "paired_comparison": "comparison.released instruments.timing.instrument",
    "stored_comparison": "comparison.stored comparison.released",
    "commands.summaries": "comparison.summary",
    "comparison.rounds": "comparison.unpaired",
    "comparison.steps comparison.timeline comparison.trends": "history.*",
    "render.pytorch_v3 results.records targets.ancestry": "history.*",
    "stored_history": "history.build",
    "comparison.history": "history.model",
    "render.history_page": "history.page",
    "render.history": "history.table",
    "measure.valgrind profiles.prices results.counts": "instruments.callgrind.*",
    "render.counted": "instruments.callgrind.description",
    "counted_comparison": "instruments.callgrind.instrument comparison.released",
    "profiles.callgrind": "instruments.callgrind.parsing",
    "comparison.counts": "instruments.callgrind.rule",
    "comparison.frames results.recording": "instruments.pyspy.*",
    "measure.regressions measure.sampling_plan": "instruments.pyspy.both_sides",
    "measure.pyspy": "instruments.pyspy.recorder",
    "measure.schedule measure.sweep results.calibration results.trials": "instruments.timing.*",
    "measure.turns": "instruments.timing.pair",
    "comparison.pairs": "instruments.timing.rule",
    "measure.lanes": "instruments.timing.runner",
    "render.flamegraph": "profiles.*",
    "profiles.diff": "profiles.frames",
    "profiles.folded profiles.speedscope": "profiles.readers.*",
    "render.frames": "profiles.table",
    "render.document": "render.blocks render.formats.markdown render.formats.text",
    "commands.progress_bar": "render.progress",
    "comparison.sequential comparison.statistics comparison.verdict": "stats.*",
    "suite.catalogue": "suite.catalog",
    "selection": "targets.*",
    "keeping": "workers.supervisor",
    "process": "workers.worker workers.launcher",
    "measure.scripts": "workload.*",
    "scanned": "workload.advice",
    "scanning": "workload.context_manager",
    "results.scans": "workload.model",
    "render.scan": "workload.report",
    "comparison.gains": "workload.savings",
}
# Each old name, and today's name for the same thing.
RENAMED = {
    "Keeper": "Supervisor",
    "MEASURED": "CHILD_DIR",
    "DEFAULT_LANES": "DEFAULT_CORES",
    "Lanes": "PairRunner",
}


def _new_modules(name: str) -> list[str] | None:
    old = name.removeprefix("dispatchbench.")
    new = next((new for olds, new in MOVED.items() if old in olds.split()), None)
    if new is None and old.startswith("measured."):
        new = old.replace("measured.", "child.")
    if new is None or old == name:
        return None
    new = new.replace("*", old.rpartition(".")[2])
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
