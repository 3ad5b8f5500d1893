"""The benchmarks that asv discovers: one for each case, named ``normalised.track_CASE``.

The cases of a size sweep are one benchmark, whose parameter is the size.

They are ``track_`` benchmarks because asv's timer cannot run a reference workload between blocks. A
round gives one sample, because each process has its own bias and asv assumes independent samples.
"""

from collections import defaultdict
from collections.abc import Callable

from dispatchbench.measured.cases import asv_round
from dispatchbench.measured.cases.case import Case
from dispatchbench.measured.sources.registry import all_cases

# asv compares only results with the same version. Raise this when a change to the loop, a reference
# workload or an operand changes the measured values.
METHOD = 1
# `asv run` uses this. Rounds of identical code differ by up to 3%; a median of 12 is good to 1%.
ROUNDS = 12

# Inductor's first compile, or a statement's setup, can take most of asv's minute.
_COMPILING_TIMEOUT_S = 300


def _benchmark(by_size: dict[int | None, Case]) -> Callable[..., object]:
    def track(size: int | None = None) -> object:
        return asv_round.measure(by_size[size])

    case = next(iter(by_size.values()))
    track.__name__ = f"track_{case.sweep_id}"
    if case.size is not None:
        vars(track).update(params=[list(by_size)], param_names=["size"])
    parts = (case.expression, case.call.setup, case.source_digest)
    vars(track).update(
        unit="seconds",
        rounds=ROUNDS,
        version=f"{METHOD}: {' # '.join(filter(None, parts))}",
        pretty_name=f"{case.sweep_id} (normalized)",
        pretty_source=case.expression,
    )
    if case.executor != "eager" or case.needs_trial:
        vars(track).update(timeout=_COMPILING_TIMEOUT_S)
    return track


def _benchmarks() -> dict[str, Callable[..., object]]:
    grouped: dict[str, dict[int | None, Case]] = defaultdict(dict)
    for case in all_cases().values():
        grouped[case.sweep_id][case.size] = case
    return {track.__name__: track for track in map(_benchmark, grouped.values())}


globals().update(_benchmarks())
