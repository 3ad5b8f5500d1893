"""``dispatchbench.compare``, and the results that it returns."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from .base.errors import InputError
from .base.json_files import dump_json
from .base.notices import Notice
from .base.storage import new_run_dir
from .base.text import code, some
from .changes.selection import DEVICES, Choice
from .comparison import inputs, pipeline
from .comparison.metrics.registry import COSTS, cost_for
from .comparison.model import Comparison
from .comparison.options import Options
from .profiles.frames import FrameChange
from .render.formats.markdown import to_markdown
from .render.formats.text import to_text
from .render.progress import progress
from .report.summary import summary
from .store import comparison_json, saved_run
from .targets.installation import locate
from .targets.preparer import Preparer
from .verdicts.model import FIRST_CALL, MEMORY, CaseChange
from .verdicts.outcome import Ground
from .verdicts.verdict import Verdict
from .workers.launcher import TIMEOUT_S

_SHOWN = (FIRST_CALL, *MEMORY)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class CaseResult:
    """One case's result. The fields that end in ``_ns`` are None unless time was measured."""

    id: str
    verdict: Verdict
    reason: str | None
    base: float | None
    head: float | None
    delta: float | None
    low: float | None
    high: float | None
    frames: tuple[FrameChange, ...] | None
    results_differ: bool
    statement: str | None = None
    origin: str | None = None
    """The test or the benchmark that the case comes from."""
    base_ns: float | None = None
    head_ns: float | None = None
    delta_ns: float | None = None
    low_ns: float | None = None
    high_ns: float | None = None
    first_call: Any = None
    retained_bytes: Any = None
    cycle_objects: Any = None
    retained_gpu_bytes: Any = None
    """These four have the fields that the JSON gives them."""


@dataclass(frozen=True, repr=False)
class Result:
    cases: tuple[CaseResult, ...]
    out: Path | None
    """The folder that the run was saved in."""
    _comparison: Comparison = field(compare=False)

    @property
    def outcome(self) -> str:
        """`failed`, `regressed`, `unproven` or `clear`."""
        return self._comparison.outcome.name

    @property
    def outcome_reasons(self) -> tuple[Ground, ...]:
        """Why the outcome is not `clear`. Each has a ``code`` and a ``message``."""
        return self._comparison.outcome.grounds

    @property
    def regressed(self) -> bool:
        """Whether anything got worse or broke, or no case was decided, which could hide both."""
        outcome = self._comparison.outcome
        return outcome.name in ("failed", "regressed") or outcome.nothing_decided

    @property
    def status(self) -> int:
        """The status that `dispatchbench compare` would exit with."""
        return int(self._comparison.outcome.status())

    @property
    def strict_status(self) -> int:
        return int(self._comparison.outcome.status(strict=True))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(notice for notice in self._comparison.notices if notice.level == "warning")

    def to_markdown(self) -> str:
        return to_markdown(summary(self._comparison))

    def to_json(self) -> dict[str, Any]:
        """Return the document that `--format json` prints."""
        return dict(json.loads(dump_json(comparison_json.to_json(self._comparison))))

    def __repr__(self) -> str:
        return to_text(summary(self._comparison))

    def _repr_html_(self) -> str:
        html: str = MarkdownIt().enable("table").render(self.to_markdown())
        # If no case changed, the only table of cases is the collapsed one.
        changed = self._comparison.having("slower", "faster")
        return html if changed else html.replace("<details>", "<details open>")


def compare(
    base: PathLike,
    head: PathLike | None = None,
    *,
    repo: PathLike | None = None,
    package: str | None = None,
    cases: PathLike | None = None,
    stmt: str | Sequence[str] = (),
    setup: str | Sequence[str] = (),
    from_: PathLike | Sequence[PathLike] = (),
    tests: bool = True,
    bench: str | Sequence[str] = (),
    all: bool = False,
    device: str | None = None,
    instrument: str = "time",
    margin: str | None = None,
    max_time: float | None = None,
    quick: bool = False,
    profile: bool = True,
    native: bool = False,
    count: bool = True,
    build: str | None = None,
    cores: int | None = None,
    timeout: float = TIMEOUT_S,
    seed: int | None = None,
    out: PathLike | None = None,
) -> Result:
    """Compare two versions of the code. Each argument means what the flag of that name does.

    Bad input raises ``dispatchbench.InputError``. A slower or failed case is a result, not an
    error. Nothing is saved unless ``out`` is given.
    """
    _check_among("instrument", instrument, list(COSTS))
    _check_among("device", device or DEVICES[0], list(DEVICES))
    _check_positive(max_time=max_time, cores=cores, timeout=timeout)
    paths: Sequence[Any] = from_ if isinstance(from_, list | tuple) else [from_]
    sources = _texts("from_", [os.fspath(p) if isinstance(p, os.PathLike) else p for p in paths])
    choice = Choice.given(_texts("bench", bench), all, device, sources, tests)
    parsed = None if margin is None else inputs.parse_margin(str(margin))
    options = Options(
        instrument=instrument,
        margin=inputs.margin_for(instrument, parsed),
        quick=quick,
        timeout_s=timeout,
        profile=profile,
        native=native,
        max_time_s=max_time,
        cores=cores and math.ceil(cores),
        seed=seed,
        count=count,
    )
    # The caller may have installed or rebuilt something since the last call.
    locate.cache_clear()
    names = [_name(side) for side in ([base] if head is None else [base, head])]
    resolver = inputs.open_resolver(
        None if repo is None else Path(repo),
        package,
        None if cases is None else Path(cases),
        codes=_texts("stmt", stmt),
        setups=_texts("setup", setup),
        device=choice.device,
        sides=names,
    )
    resolver.timeout_s = timeout
    resolver.allow_building(build)
    cost = cost_for(options)
    targets = resolver.comparable_pair(names[0], None if head is None else names[1])
    folder = None if out is None else new_run_dir(Path(out))

    def save(comparison: Comparison) -> Comparison:
        return saved_run.save(folder, comparison) if folder else comparison

    progress(f"Preparing {code(targets[0].name)} and {code(targets[1].name)}")
    comparison = pipeline.compare(Preparer(resolver, choice.types), targets, choice, cost, save)
    if comparison.partial:
        raise KeyboardInterrupt
    documents = comparison_json.to_json(comparison)["cases"]
    return Result(tuple(map(_case, comparison.cases, documents)), folder, comparison)


def _case(case: CaseChange, document: dict[str, Any]) -> CaseResult:
    costs = {name: getattr(case.cost, name) for name in ("base", "head", "delta", "low", "high")}
    names = ("statement", "origin", *(f"{name}_ns" for name in costs))
    given = {name: document.get(name) for name in names}
    metrics = {n: f for n, f in comparison_json.metric_forms(case).items() if n in _SHOWN}
    fields: dict[str, Any] = {**costs, **given, **metrics}
    return CaseResult(
        case.id,
        case.verdict,
        case.cost.why,
        frames=case.frames,
        results_differ=case.results_differ,
        **fields,
    )


def _name(side: PathLike) -> str:
    if not isinstance(side, str | os.PathLike):
        raise InputError(f"{code(repr(side))} is not the name of a ref, or a path.")
    return side if isinstance(side, str) else os.path.abspath(side)


def _texts(name: str, given: str | Sequence[str] | None) -> list[str]:
    texts = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if wrong := [each for each in texts if not isinstance(each, str)]:
        raise InputError(
            f"`{name}` takes a string or a list of strings, not {code(repr(wrong[0]))}."
        )
    return list(map(str, texts))


def _check_among(name: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` is {code(value)}. Use one of {some(choices, len(choices))}.")


def _check_positive(**numbers: object) -> None:
    for name, value in numbers.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"`{name}` is {code(repr(value))}. Give a number above 0.")
