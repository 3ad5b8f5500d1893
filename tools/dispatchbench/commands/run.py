"""Print the installed torch's cost per call, and the overhead over a plain Tensor.

Examples:
  dispatchbench run -b '^add/' -n 1000 -m 100
  dispatchbench run --instrument instructions
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .. import notices
from ..comparison.overhead import overhead
from ..errors import Exit
from ..instruments.callgrind import valgrind as counting
from ..instruments.callgrind.valgrind import Valgrind, uncountable
from ..measure.sweep import sweep
from ..notices import Notice
from ..render.overhead import overhead_table
from ..render.progress import watching
from ..stats.statistics import middle_mean
from ..stats.units import Unit
from ..storage import dump_json, new_run_dir, write_text
from ..targets.provenance import side_notices
from ..targets.side import Side
from . import shared, sides

# Blocks of about a millisecond keep all the cases within one state of the machine.
_CALLS, _BLOCKS = 200, 200
_QUICK_CALLS, _QUICK_BLOCKS = 100, 5
# Short blocks are biased. Against timeit, one call read 10 to 60% high, from entering and leaving
# the loop, and 20 calls read 3% low.
_FEWEST_CALLS = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--nreps",
        type=shared.positive_int,
        metavar="N",
        help=f"calls in one block (default: {_CALLS}, or {counting.CALLS} for instructions)",
    )
    parser.add_argument(
        "-m",
        "--nrepreps",
        type=shared.positive_int,
        metavar="M",
        help=f"blocks of each case (default: {_BLOCKS}, or {counting.BLOCKS[1]} for instructions)",
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"default to -n {_QUICK_CALLS} -m {_QUICK_BLOCKS}, or count fewer blocks",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the result and every block's cost"
    )
    shared.add_instrument(parser)
    sides.add_choice(parser)
    sides.add_target(parser)
    shared.add_format(parser)


def execute(args: Namespace) -> Exit:
    valgrind = Valgrind.find() if args.instrument == "instructions" else None
    choice, side = sides.choice(args), sides.open_side(args)
    chosen = [side.cases[case_id] for case_id in choice.among(side.cases)]
    if valgrind:
        chosen = [replace(c, skip_reason=uncountable(c) or c.skip_reason) for c in chosen]
    out = new_run_dir(args.out) if args.out else None

    # The plain Tensor is measured even when the filter leaves it out, to count overhead from.
    wanted = {i for case in chosen if not case.skip_reason for i in (case.id, case.plain_id)}
    ids = [case_id for case_id in side.cases if case_id in wanted]
    run = _count(args, side, ids, valgrind) if valgrind else _time(args, side, ids)
    rows = [overhead(case, run.costs, run.failures, run.estimate) for case in chosen]

    told = side_notices(side.provenance, [case.id for case in chosen])
    if run.calls != run.nreps:
        message = f"Each block has {run.calls} calls: shorter ones give biased times."
        told.append(Notice("short-blocks", message, "The times are still per call.", "note"))
    document = {
        **notices.to_json(told),
        "target": asdict(side.provenance),
        "unit": run.unit,
        "nreps": run.nreps,
        "calls_per_block": run.calls,
        "nrepreps": run.blocks,
        "cases": [row.to_json(run.unit) for row in rows],
    }
    table = overhead_table(side.provenance, rows, run.calls, run.blocks, told, run.unit)
    shared.show(args.format, table, document)
    if out:
        write_text(out / "run.json", dump_json({**document, f"samples_{run.unit}": run.costs}))
        shared.progress(f"Saved in {out}")
    return Exit.CASE_FAILED if any(row.status == "failed" for row in rows) else Exit.OK


@dataclass(frozen=True)
class _Run:
    unit: Unit
    nreps: int
    calls: int
    blocks: int
    costs: Mapping[str, Sequence[float]]
    failures: Mapping[str, str]
    estimate: Callable[[Sequence[float]], float]


def _time(args: Namespace, side: Side, ids: list[str]) -> _Run:
    nreps = args.nreps or (_QUICK_CALLS if args.quick else _CALLS)
    calls = max(nreps, _FEWEST_CALLS)
    blocks = args.nrepreps or (_QUICK_BLOCKS if args.quick else _BLOCKS)
    processes = {case: side.cases[case].process for case in ids}
    sweeps = sweep(side.launcher, processes, calls, blocks, shared.progress)
    return _Run("ns", nreps, calls, blocks, sweeps.times_ns, sweeps.failures, middle_mean)


def _count(args: Namespace, side: Side, ids: list[str], valgrind: Valgrind) -> _Run:
    calls = args.nreps or counting.CALLS
    blocks = counting.QUICK_BLOCKS if args.quick else counting.BLOCKS
    blocks = (args.nrepreps, args.nrepreps) if args.nrepreps else blocks
    counter = counting.Counter(valgrind, side, ids, calls, blocks)
    with watching("Counting under valgrind, which takes half a minute to start") as watch:
        counting.count_at_once([counter], watch)
    costs = {case: count.blocks for case, count in counter.counts.items()}
    return _Run("instructions", calls, calls, blocks[1], costs, counter.failures, min)
