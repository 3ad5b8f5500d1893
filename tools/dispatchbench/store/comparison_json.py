"""A comparison's JSON: what `--format json` prints, and what saved runs and asv's results hold."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from ..base import notices
from ..base.json_files import Finite, Positive, field_of, load_json
from ..base.units import Unit, with_unit, without_unit
from ..comparison.model import Comparison
from ..profiles.causes import Explanation
from ..profiles.frames import FrameChange, FunctionChange
from ..verdicts.model import (
    CYCLE_OBJECTS,
    FIRST_CALL,
    INSTRUCTIONS,
    RESULTS,
    RETAINED_BYTES,
    RETAINED_GPU_BYTES,
    CaseChange,
    Effect,
    Metric,
    Reason,
)
from ..verdicts.verdict import Verdict
from . import migration

_COSTS = {name: f"{name}_{{}}" for name in ("base", "head", "delta", "low", "high")}
_MARGIN = {"amount": "{}", "share": "share"}
_JUDGED = ("slower", "inconclusive", "faster", "unchanged")
_REASONS = {reason.code: reason for reason in Reason}


@dataclass(frozen=True)
class _Time:
    base_ns: Finite
    head_ns: Finite
    verdict: Verdict


@dataclass(frozen=True)
class _FirstCall(_Time):
    new_imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Memory:
    base: Finite
    head: Finite
    verdict: Verdict


@dataclass(frozen=True)
class _Cycles(_Memory):
    types: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Counts:
    base: Positive
    head: Positive
    verdict: Verdict


@dataclass(frozen=True)
class _Other(_Memory):
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Difference:
    kind: str
    """What differs first: `type`, `dtype`, `shape` or `value`."""
    base: str
    head: str


# These metrics are fields of a case. Any other is in its `metrics`, as an ``_Other``.
_FORMS: dict[str, Callable[..., Any]] = {
    FIRST_CALL: _FirstCall,
    RETAINED_BYTES: lambda base, head, verdict, details: _Memory(base, head, verdict),
    RETAINED_GPU_BYTES: lambda base, head, verdict, details: _Memory(base, head, verdict),
    CYCLE_OBJECTS: _Cycles,
    INSTRUCTIONS: lambda base, head, verdict, details: _Counts(base, head, verdict),
}


@dataclass(frozen=True)
class _Case:
    """A case as it is stored, except that the names of its costs lack their unit."""

    id: str
    verdict: Verdict
    base: Finite | None = None
    head: Finite | None = None
    delta: Finite | None = None
    low: Finite | None = None
    high: Finite | None = None
    base_rounds: int = 0
    head_rounds: int = 0
    """The number of pairs, or of the rounds of `asv run`."""
    reason: str | None = None
    reason_code: str | None = None
    """The ``code`` of a ``Reason``."""
    errors: dict[str, str] = field(default_factory=dict)
    frames: tuple[FrameChange, ...] | None = None
    bytecodes: tuple[FrameChange, ...] | None = None
    explanation: Explanation | None = None
    expression: str | None = None
    functions: tuple[FunctionChange, ...] | None = None
    first_call: _FirstCall | None = None
    retained_bytes: _Memory | None = None
    retained_gpu_bytes: _Memory | None = None
    cycle_objects: _Cycles | None = None
    instructions: _Counts | None = None
    """The counts that a time was checked against. Their verdict does not decide the outcome."""
    metrics: dict[str, _Other] | None = None
    results_differ: bool = False
    result_difference: _Difference | None = None


_OF_THE_COST = ("verdict", *_COSTS, "base_rounds", "head_rounds", "errors")
_OF_THE_CAUSE = ("frames", "bytecodes", "explanation", "expression", "functions")


class _Stored(msgspec.Struct):
    """The fields whose form in JSON differs from their form in a ``Comparison``."""

    cases: list[dict[str, Any]]
    unit: Unit = "ns"
    margin: dict[str, Any] | None = None
    counting: dict[str, Any] | None = None
    import_time: _Time | None = None


def to_json(comparison: Comparison) -> dict[str, Any]:
    fields, unit = (
        asdict(replace(comparison, cases=(), samples={}, import_time=None)),
        comparison.unit,
    )
    del fields["notices"], fields["samples"]
    fields["cases"] = [_case_to_json(case, comparison) for case in comparison.cases]
    fields["margin"] = with_unit(fields["margin"], _MARGIN, unit)
    if counting := fields["counting"]:
        counting["threshold"] = with_unit(counting["threshold"], _MARGIN, unit)
    for change in fields["changes"] or ():
        change |= _verdict_on((change["file"], change["function"]), comparison.effects, unit)
    fields["sweeps"] = list(map(asdict, comparison.sweeps))
    if imported := comparison.import_time:
        times = imported.base or 0, imported.head or 0
        fields["import_time"] = asdict(_Time(*times, imported.verdict))
    return {
        "outcome": comparison.outcome.name,
        "outcome_reasons": list(map(asdict, comparison.outcome.grounds)),
        **notices.to_json(comparison.notices),
        "unit": unit,
        **fields,
    }


def _verdict_on(function: tuple[str, str], effects: Sequence[Effect], unit: str) -> dict[str, Any]:
    """A function that no case runs alone may be in several effects, of which the worst counts."""
    own = (effect for effect in effects if function in effect.functions)
    worst = min(
        own, key=lambda each: (_JUDGED.index(each.verdict), -abs(each.delta_ns)), default=None
    )
    return {
        "verdict": worst and worst.verdict,
        **{f"{n}_{unit}": getattr(worst, f"{n}_ns", None) for n in ("delta", "low", "high")},
        "together_with": [
            each[1] for each in (worst.functions if worst else ()) if each != function
        ],
        "cases_disagree": bool(worst and worst.spread_ns),
    }


def metric_forms(case: CaseChange) -> dict[str, Any]:
    """Return each metric as a frozen record, with the fields that the JSON gives it."""
    return {
        name: _FORMS.get(name, _Other)(each.base, each.head, each.verdict, each.details)
        for name, each in case.metrics.items()
        if name != RESULTS
    }


def _case_to_json(case: CaseChange, comparison: Comparison) -> dict[str, Any]:
    metrics = metric_forms(case)
    stored = _Case(
        case.id,
        reason=case.cost.why,
        reason_code=case.cost.reason and case.cost.reason.code,
        metrics={name: each for name, each in metrics.items() if name not in _FORMS} or None,
        **{name: each for name, each in metrics.items() if name in _FORMS},
        results_differ=case.results_differ,
        result_difference=_Difference(*case.metrics[RESULTS].details)
        if case.results_differ
        else None,
        **_some_of(case.cost, _OF_THE_COST),
        **_some_of(case, _OF_THE_CAUSE),
    )
    optional = (*_OF_THE_CAUSE, *_FORMS, "metrics", "result_difference")
    fields = {k: v for k, v in asdict(stored).items() if v is not None or k not in optional}
    for frame, typed in zip(fields.get("frames", ()), case.frames or (), strict=True):
        frame["status"] = typed.status
    if own := comparison.head.program_case(case.id):
        fields |= {"statement": own.statement, "origin": own.origin}
    elif (label := comparison.head.label(case.id)) != case.id:
        fields["statement"] = label
    return with_unit(fields, _COSTS, comparison.unit)


def _some_of(record: object, names: tuple[str, ...]) -> Mapping[str, Any]:
    return {name: getattr(record, name) for name in names}


def load(path: Path, what: str = "a saved report") -> Comparison:
    return load_json(path, what, from_json)


def from_json(document: dict[str, Any]) -> Comparison:
    """Decode any release's comparison. If it is damaged, the error names the field."""
    stored = msgspec.convert(document, _Stored)
    unit = "instructions" if stored.counting else stored.unit
    fields = {
        **migration.comparison(document),
        "unit": unit,
        "notices": notices.from_json(document),
    }
    if stored.margin is not None:
        fields["margin"] = without_unit(stored.margin, _MARGIN, unit)
    if stored.counting and isinstance(threshold := stored.counting.get("threshold"), dict):
        threshold = without_unit(threshold, _MARGIN, unit)
        fields["counting"] = {**stored.counting, "threshold": threshold}
    cases = [without_unit(migration.case(case), _COSTS, unit) for case in stored.cases]
    try:
        comparison = msgspec.convert({**fields, "cases": (), "import_time": None}, Comparison)
        if comparison.confidence is None and unit == "ns":
            raise ValueError("Expected a number - at `$.confidence`")
        typed = field_of({"cases": cases}, "cases", list[_Case])
        imported, measured = stored.import_time, {case.id for case in typed if case.base}
        if not all(
            each.functions
            and {*each.calls}
            and {*each.calls} <= measured
            and each.verdict in _JUDGED
            for each in comparison.effects
        ):
            raise ValueError("Expected functions, measured cases and a verdict - at `$.effects`")
        return replace(
            comparison,
            cases=tuple(map(_case_from_json, typed, range(len(typed)))),
            import_time=Metric(imported.verdict, imported.base_ns, imported.head_ns)
            if imported
            else None,
        )
    except (msgspec.ValidationError, ValueError) as error:
        # Name the field as the file does, with its unit.
        cause = re.sub(rf"(cases\[\d+\]\.({'|'.join(_COSTS)}))`", rf"\1_{unit}`", str(error))
        cause = re.sub(r"\bamount`", f"{unit}`", cause)
        raise ValueError(f"{cause} (its unit is {unit})") from error


def _case_from_json(case: _Case, index: int) -> CaseChange:
    # Some fields may be null only when others are.
    needed = ["low", "high"] * ((case.low, case.high) != (None, None))
    timed = (case.base, case.head, case.delta) != (None, None, None)
    if needed or timed or case.verdict in ("slower", "faster", "unchanged"):
        needed += ["base", "head", "delta"]
    for name in needed:
        if getattr(case, name) is None or (name == "base" and case.base == 0):
            raise ValueError(f"Expected a cost - at `$.cases[{index}].{name}`")
    if case.reason_code not in (None, *_REASONS):
        raise ValueError(f"Expected a known reason - at `$.cases[{index}].reason_code`")
    metrics = {}
    for name, form in {**_some_of(case, (*_FORMS,)), **(case.metrics or {})}.items():
        if form:
            base, head, verdict, *details = astuple(form)
            metrics[name] = Metric(verdict, base, head, details=details[0] if details else ())
    if case.result_difference:
        metrics[RESULTS] = Metric("inconclusive", details=astuple(case.result_difference))
    cost = Metric(reason=_REASONS.get(case.reason_code or ""), **_some_of(case, _OF_THE_COST))
    return CaseChange(case.id, cost, metrics, **_some_of(case, _OF_THE_CAUSE))
