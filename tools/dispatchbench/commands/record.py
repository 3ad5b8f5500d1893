"""Record one case's hot loop with py-spy, as folded stacks.

Example: dispatchbench record add/subclass/cpu -o head.folded --repo ~/pytorch --target WORKTREE
"""

import difflib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..base.case_id import american
from ..base.errors import CaseError, Exit, InputError
from ..base.storage import check_writable
from ..base.text import code, count, some
from ..instruments.pyspy import recorder, recording
from ..profiles.readers import folded
from ..render.progress import progress
from ..targets.provenance import side_notices
from ..workers.worker import Worker, WorkerError
from . import flags, target_flags

_SECONDS = 5
# About half a second, without py-spy attached.
_TIMED_BLOCKS = 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="an id from `dispatchbench list --all`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "-d", "--duration", type=flags.positive_int, metavar="SECONDS", help=f"default: {_SECONDS}"
    )
    parser.add_argument(
        "--rate",
        type=flags.positive_int,
        metavar="HZ",
        help=f"default: {recorder.RATE_HZ}, or {recorder.NATIVE_RATE_HZ} with --native",
    )
    parser.add_argument("--native", action="store_true", help="add C++ frames (not on macOS)")
    parser.add_argument("--quick", action="store_true", help="default to one second")
    target_flags.add_target(parser)


def execute(args: Namespace) -> Exit:
    side = target_flags.open_side(args)
    respelled = {american(case.id): case for case in side.cases.values()}
    case = side.cases.get(args.case) or respelled.get(args.case)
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
        progress(f"{notice.level}: {notice}")

    seconds = args.duration or (1 if args.quick else _SECONDS)
    rate_hz = args.rate or (recorder.NATIVE_RATE_HZ if args.native else recorder.RATE_HZ)
    with Worker(side.launcher) as worker:
        try:
            worker.ask("prepare", case=case.id)
            measured = worker.ask("round", case=case.id, blocks=_TIMED_BLOCKS)
            profile = recorder.record(worker, case.id, seconds, rate_hz, args.native)
        except WorkerError as error:
            raise CaseError(f"{code(case.id)} failed: {code(error)}.") from error

    timing = recording.Timing(case=case.id, provenance=side.provenance, **measured)
    recording.save(args.output, folded.dumps(profile), timing)
    progress(
        f"Wrote {count(int(profile.total), 'sample')} to {code(args.output)}. "
        f"Unprofiled, a call takes {timing.raw_ns:,.0f} ns."
    )
    return Exit.OK
