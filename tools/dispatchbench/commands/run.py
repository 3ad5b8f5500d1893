"""Print the installed torch's time per call, and the overhead over a plain Tensor.

Example: dispatchbench run -b '^add/' -n 1000 -m 100
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from .. import notices
from ..comparison.overhead import overhead
from ..errors import Exit
from ..measure.sweep import sweep
from ..notices import Notice
from ..render.overhead import overhead_table
from ..storage import dump_json, new_run_dir, write_text
from ..targets.provenance import side_notices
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
        help=f"calls in one timed block (default: {_CALLS})",
    )
    parser.add_argument(
        "-m",
        "--nrepreps",
        type=shared.positive_int,
        metavar="M",
        help=f"blocks of each case (default: {_BLOCKS})",
    )
    parser.add_argument(
        "--quick", action="store_true", help=f"default to -n {_QUICK_CALLS} -m {_QUICK_BLOCKS}"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the result and every block's time"
    )
    sides.add_choice(parser)
    sides.add_target(parser)
    shared.add_format(parser)


def execute(args: Namespace) -> Exit:
    nreps = args.nreps or (_QUICK_CALLS if args.quick else _CALLS)
    calls = max(nreps, _FEWEST_CALLS)
    blocks = args.nrepreps or (_QUICK_BLOCKS if args.quick else _BLOCKS)
    choice, side = sides.choice(args), sides.open_side(args)
    chosen = [side.cases[case_id] for case_id in choice.among(side.cases)]
    out = new_run_dir(args.out) if args.out else None

    # The plain Tensor is timed even when the filter leaves it out, to count overhead from.
    timed = {i for case in chosen if not case.skip_reason for i in (case.id, case.plain_id)}
    processes = {i: side.cases[i].process for i in sorted(timed)}
    sweeps = sweep(side.launcher, processes, calls, blocks, shared.progress)
    rows = [overhead(case, sweeps.times_ns, sweeps.failures) for case in chosen]

    told = side_notices(side.provenance, [case.id for case in chosen])
    if calls != nreps:
        message = f"Each block has {calls} calls: shorter ones give biased times."
        told.append(Notice("short-blocks", message, "The times are still per call.", "note"))
    document = {
        **notices.to_json(told),
        "target": asdict(side.provenance),
        "nreps": nreps,
        "calls_per_block": calls,
        "nrepreps": blocks,
        "cases": list(map(asdict, rows)),
    }
    shared.show(args.format, overhead_table(side.provenance, rows, calls, blocks, told), document)
    if out:
        write_text(out / "run.json", dump_json({**document, "samples_ns": sweeps.times_ns}))
        shared.progress(f"Saved in {out}")
    return Exit.CASE_FAILED if any(row.status == "failed" for row in rows) else Exit.OK
