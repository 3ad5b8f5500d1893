"""A finished history, and its JSON form."""

import math
import re
import shlex
from dataclasses import asdict, dataclass
from typing import Any

from ..base import notices
from ..base.notices import Notice
from .ancestry import Commit
from .steps import Step
from .timeline import Timeline
from .trends import Line


@dataclass(frozen=True)
class View:
    timeline: Timeline
    chosen: list[str]
    """The cases that match the filter. The timeline also has the cases they are compared with."""
    base: int | None
    """The base commit's index, or None if no eager case ran."""
    speedups: list[Line]
    overheads: list[Line]
    steps: list[Step]


@dataclass(frozen=True)
class History:
    commits: list[Commit]
    views: list[View]
    given_base: int | None
    notices: list[Notice]

    def to_json(self) -> dict[str, Any]:
        return {
            **notices.to_json(self.notices),
            "commits": list(map(asdict, self.commits)),
            "views": list(map(self._view, self.views)),
            "steps": [self._step(view, step) for view in self.views for step in view.steps],
        }

    def command(self, view: View, step: Step) -> str:
        """Return the command that confirms a step, and finds the functions behind it."""
        sides = (self.commits[index].hash[:12] for index in (step.previous, step.place))
        package = view.timeline.setting.package
        words = ["dispatchbench", "compare", *sides, *["--package", package] * (package != "torch")]
        return shlex.join([*words, "-b", f"^{re.escape(step.case)}$"])

    def _view(self, view: View) -> dict[str, Any]:
        return {
            **view.timeline.setting._asdict(),
            "base": None if view.base is None else self.commits[view.base].hash,
            "speedups": list(map(_line, view.speedups)),
            "overhead_ns": [_line(e) for e in view.overheads if e.trend.kind == "difference"],
            "overhead_ratios": [_line(e) for e in view.overheads if e.trend.kind == "ratio"],
        }

    def _step(self, view: View, step: Step) -> dict[str, Any]:
        return {
            "case": step.case,
            "commit": self.commits[step.place].hash,
            "subject": self.commits[step.place].subject,
            "previous_commit": self.commits[step.previous].hash,
            "before_ns": step.before_ns,
            "after_ns": step.after_ns,
            "provisional": step.provisional,
            "command": self.command(view, step),
            **view.timeline.setting._asdict(),
        }


def _line(line: Line) -> dict[str, Any]:
    return {
        "name": line.trend.name,
        "formula": line.trend.formula,
        "values": [None if math.isnan(value) else value for value in line.values.tolist()],
        "cases": line.cases,
        "records": line.records,
    }
