"""What the measuring step is given, and how its findings become a comparison."""

import platform
import shlex
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..changes.call_counts import Calls
from ..changes.changed_code import ChangedCode
from ..instruments.imports import Imports
from ..targets import statements
from ..targets.provenance import build_command
from ..targets.side import Side
from ..verdicts.model import CaseChange
from .model import Comparison


@dataclass(frozen=True)
class Job:
    base: Side
    head: Side
    cases: Sequence[str]
    case_flags: Sequence[str] = ()
    """The flags that chose the cases."""
    code: ChangedCode | None = None
    source_flags: Sequence[str] = ()
    """Those of them that any command for these cases needs."""
    running: Collection[str] = ()
    """The cases that run a changed line, which get the time first."""
    added: Collection[str] = ()
    """The cases that the diff chose, and not the user or the default set."""
    uneven: Collection[str] = ()
    """The cases in which rare work, or another thread, costs more on one side."""
    untouched: Collection[str] = ()
    """The cases that are known to run none of the change."""
    calls: Calls = field(default_factory=dict)
    """Empty unless every difference between the sides is in a Python function."""
    edits: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each case that is known to run some of the change, the changed functions that it runs."""
    imports: Imports | None = None
    """Where the pairs come from, if the profiles are to come from there too."""
    changes_import: bool = False
    """Whether any changed statement runs at import."""
    started: float = field(default_factory=time.monotonic)
    """When the command started, apart from any build."""
    inspection_s: float = 0.0
    """The time that has gone to inspecting the cases, which only `--max-time` counts."""
    search_s: float = 0.0
    """The part of that in which the tests were searched, which no limit counts."""

    def comparison(
        self,
        cases: Iterable[CaseChange],
        flags: Sequence[str],
        **fields: Any,
    ) -> Comparison:
        """``flags`` repeat the measurement, and ``fields`` are more fields of ``Comparison``."""
        return Comparison(
            self.base.provenance,
            self.head.provenance,
            machine=platform.node(),
            commands=(self.command(flags),),
            cases=tuple(cases),
            **{"times": None, "confidence": None, "notices": (), **fields},
        )

    def command(self, flags: Sequence[str]) -> str:
        """Return the `compare` command for these sides, with more flags."""
        base, head = self.base.provenance, self.head.provenance
        command = ["dispatchbench", "compare", base.lasting_name, head.lasting_name]
        if repo := base.repo or head.repo:
            command += ["--repo", repo]
        if head.package != "torch" and not head.package_was_found:
            command += ["--package", head.package]
        if built_by := build_command(base, head):
            command += ["--build", built_by]
        command += statements.flags(head.statements)
        command += ["--cases", head.cases_file] if head.cases_file else []
        return shlex.join([*command, *flags])
