"""Several comparisons in one run: each commit of a stack, or several heads against one base."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..base.errors import Exit, InputError
from ..base.text import code
from ..changes.selection import Choice
from ..render.progress import progress
from ..targets.preparer import Preparer
from ..targets.resolve import Target
from ..verdicts.outcome import Name
from . import pipeline
from .metrics.cost import Cost
from .model import Comparison

_WORST_FIRST: tuple[Name, ...] = ("failed", "regressed", "unproven", "clear")
_STATUSES = (Exit.INTERRUPTED, Exit.CASE_FAILED, Exit.REGRESSION, Exit.BAD_INPUT, Exit.UNPROVEN)


@dataclass(frozen=True)
class NotCompared:
    position: int
    """Its place in the series, from 1."""
    head: str
    message: str


@dataclass(frozen=True)
class Series:
    is_stack: bool
    comparisons: tuple[Comparison, ...] = ()
    not_compared: tuple[NotCompared, ...] = ()
    subjects: Mapping[str, str] = field(default_factory=dict)
    """The first line of each commit's message, by its hash."""
    partial: bool = False

    @property
    def outcome(self) -> Name:
        names = [comparison.outcome.name for comparison in self.comparisons]
        names += ["unproven"] * bool(self.not_compared or self.partial)
        return min(names, key=_WORST_FIRST.index)

    def status(self, strict: bool = False, allow_unproven: bool = False) -> Exit:
        own = [each.outcome.status(strict, allow_unproven) for each in self.comparisons]
        own += [Exit.BAD_INPUT] * bool(self.not_compared) + [Exit.INTERRUPTED] * self.partial
        return next((status for status in _STATUSES if status in own), Exit.OK)


def compare_each(
    preparer: Preparer,
    pairs: Sequence[tuple[Target, Target]],
    choice: Choice,
    cost: Cost,
    save_one: Callable[[int, Comparison], Comparison],
    save: Callable[[Series], None],
) -> Series:
    """Each target is prepared once. ``save_one`` also gets the comparison's position."""
    checkout, heads = preparer.resolver.checkout, [head.id for _, head in pairs]
    subjects = {row[0]: row[3] for row in checkout.log(heads)} if checkout else {}
    series = Series(len({base for base, _ in pairs}) > 1 or len(pairs) == 1, subjects=subjects)
    preparer.resolver.build_missing(*(target for pair in pairs for target in pair))
    with contextlib.closing(preparer):
        for position, (base, head) in enumerate(pairs, 1):
            progress(
                f"Comparing {code(base.name)} with {code(head.name)}, {position} of {len(pairs)}"
            )
            upcoming = [target for pair in pairs[position:] for target in pair]
            try:
                keep = partial(save_one, position)
                new = pipeline.compare(preparer, (base, head), choice, cost, keep, 0, upcoming)
                series = replace(
                    series, comparisons=(*series.comparisons, new), partial=new.partial
                )
            except InputError as error:
                # One commit that does not import must not cost the others their verdicts.
                progress(str(error))
                failure = NotCompared(position, head.name, str(error))
                series = replace(series, not_compared=(*series.not_compared, failure))
            except KeyboardInterrupt:
                series = replace(series, partial=True)
            save(series)
            if series.partial:
                break
    return series
