"""Turning what the user gave, to a command or to the Python API, into the engine's inputs."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import InputError
from ..targets import asv_config, statements
from ..targets.resolve import Resolver, names_environment
from ..verdicts.verdict import Margin
from .metrics.registry import COSTS, cost_class


def open_resolver(
    repo: Path | None,
    package: str | None,
    cases: Path | None = None,
    *,
    codes: Sequence[str] = (),
    setups: Sequence[str] = (),
    device: str | None = None,
    sides: Sequence[str] | None = (),
    configured: bool = True,
    around: Path = Path(),
) -> Resolver:
    """Find the code under test. ``sides`` are the targets' names, or None for the installed one.

    Arguments come first, then environment variables, then (if ``configured``) the `asv.conf.json`
    that `init` wrote, and last the git checkout that contains the directory ``around``.
    """
    if configured and not (repo or package or os.environ.get("DISPATCHBENCH_REPO")):
        settings = asv_config.settings_around()
        if not (codes or setups or cases):
            codes, setups = settings.codes, settings.setups
        package, cases = settings.package, cases or settings.cases
    parsed = statements.parse(codes, setups, device)
    if sides is None:
        resolver = Resolver(None, Resolver.package_name(package), cases=cases)
    else:
        # Two environments have nothing to do with the checkout that the user happens to be in.
        has_ref = not sides or not all(map(names_environment, sides))
        resolver = Resolver.open(repo, package, around, cases=cases, find_library=has_ref)
    resolver.statements = parsed
    return resolver


def parse_margin(text: str) -> tuple[Margin, set[str]]:
    """Return the margin together with the units that it names."""
    amount, share, units = 0.0, 0.0, set()
    known = ["%", *(cost_class(name).unit for name in COSTS)]
    for part in map(str.strip, text.split(",")):
        unit = max(filter(part.endswith, known), key=len, default="")
        try:
            size = float(part.removesuffix(unit))
        except ValueError:
            size = math.nan
        if not 0 < size < math.inf:
            raise InputError(f"{text!r} is not a size such as 50ns, 200instructions, 1% or 50ns,1%")
        amount, share = (
            (amount, max(share, size / 100)) if unit == "%" else (max(amount, size), share)
        )
        units.add(unit)
    return Margin(amount, share), units - {"", "%"}


def margin_for(instrument: str, parsed: tuple[Margin, set[str]] | None) -> Margin | None:
    unit = cost_class(instrument).unit
    if parsed and (others := parsed[1] - {unit}):
        raise InputError(f"`--margin` is in {others.pop()}, but this run measures {unit}.")
    return parsed[0] if parsed else None
