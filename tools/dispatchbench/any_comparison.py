"""What a comparison needs whichever instrument it is made with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .comparison.model import Comparison
from .comparison.units import Unit
from .comparison.verdict import DEFAULT_MARGIN, Margin
from .notices import Notice
from .targets.provenance import Provenance
from .targets.side import CaseInfo, Side
from .text import by_side


def skip_reason(
    base: Side, head: Side, case: str, unfit: Callable[[CaseInfo], str | None] = lambda info: None
) -> str | None:
    """``unfit`` gives the instrument's own reason."""
    sides = {"base": base.cases.get(case), "head": head.cases.get(case)}
    reasons = {
        name: unfit(info) or info.skip_reason if info else "no such case"
        for name, info in sides.items()
    }
    return by_side({name: reason for name, reason in reasons.items() if reason}) or None


def interrupted(comparison: Comparison) -> Comparison:
    if comparison.partial:
        return comparison
    message = "The run was interrupted, so this is partial."
    notice = Notice("partial", message, "The verdicts that it reached hold.")
    return replace(comparison, partial=True, notices=(notice, *comparison.notices))


def command_for(base: Provenance, head: Provenance) -> list[str]:
    command = ["dispatchbench", "compare", base.lasting_name, head.lasting_name]
    if repo := base.repo or head.repo:
        command += ["--repo", repo]
    if head.package != "torch":
        command += ["--package", head.package]
    return [*command, "--cases", head.cases_file] if head.cases_file else command


def margin_flags(margin: Margin, default: Margin = DEFAULT_MARGIN, unit: Unit = "ns") -> list[str]:
    return [] if margin == default else ["--margin", ",".join(margin.parts(unit)).replace(" ", "")]
