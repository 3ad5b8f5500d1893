"""Record one case's hot loop with py-spy, as folded stacks.

Example: dispatchbench record add/subclass/cpu -o head.folded --repo ~/pytorch --target WORKTREE
"""

import difflib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import CaseError, Exit, InputError
from ..measure import pyspy
from ..process import Worker, WorkerError
from ..profiles import folded
from ..results import recording
from ..storage import check_writable
from ..targets.provenance import side_notices
from ..text import code, count, some
from . import shared, sides

_SECONDS = 5
# About half a second, without py-spy attached.
_TIMED_BLOCKS = 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="an id from `dispatchbench list --all`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "-d", "--duration", type=shared.positive_int, metavar="SECONDS", help=f"default: {_SECONDS}"
    )
    parser.add_argument(
        "--rate",
        type=shared.positive_int,
        metavar="HZ",
        help=f"default: {pyspy.RATE_HZ}, or {pyspy.NATIVE_RATE_HZ} with --native",
    )
    parser.add_argument("--native", action="store_true", help="add C++ frames (not on macOS)")
    parser.add_argument("--quick", action="store_true", help="default to one second")
    sides.add_target(parser)


def execute(args: Namespace) -> Exit:
    side = sides.open_side(args)
    case = side.cases.get(args.case)
    if case is None:
        near = difflib.get_close_matches(args.case, side.cases)
        hint = (
            f"The nearest are {some(near)}." if near else "`dispatchbench list --all` has the ids."
        )
        raise InputError(f"There is no case {code(args.case)}. {hint}")
    if case.skip_reason:
        raise InputError(f"{code(case.id)} cannot run here: {case.skip_reason}.")
    check_writable(args.output)
    for notice in side_notices(side.provenance, [case.id]):
        shared.progress(f"{notice.level}: {notice}")

    seconds = args.duration or (1 if args.quick else _SECONDS)
    rate_hz = args.rate or (pyspy.NATIVE_RATE_HZ if args.native else pyspy.RATE_HZ)
    with Worker(side.launcher) as worker:
        try:
            worker.ask("prepare", case=case.id)
            measured = worker.ask("round", case=case.id, blocks=_TIMED_BLOCKS)
            profile = pyspy.record(worker, case.id, seconds, rate_hz, args.native)
        except WorkerError as error:
            raise CaseError(f"{code(case.id)} failed: {code(error)}.") from error

    timing = recording.Timing(case=case.id, provenance=side.provenance, **measured)
    recording.save(args.output, folded.dumps(profile), timing)
    shared.progress(
        f"Wrote {count(int(profile.total), 'sample')} to {code(args.output)}. "
        f"Unprofiled, a call takes {timing.raw_ns:,.0f} ns."
    )
    return Exit.OK
