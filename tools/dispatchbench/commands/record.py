"""Profile one case or statement with py-spy, and write the profile as folded stacks.

Examples:
  dispatchbench record add/subclass/cpu -o head.folded --repo ~/pytorch --target WORKTREE
  dispatchbench record --setup 'x = torch.ones(2)' --stmt '1 - x' -o rsub.folded
"""

import difflib
from argparse import ArgumentParser, Namespace

from ..base.case_id import american
from ..base.errors import CaseError, Exit, InputError
from ..base.storage import check_writable
from ..base.text import code, count, some
from ..instruments.pyspy import recorder
from ..measured import requests
from ..profiles.readers import folded
from ..render.progress import progress
from ..store import recording
from ..targets.provenance import side_notices
from ..targets.statements import statement_of
from ..workers.worker import Worker, WorkerError
from . import flags, target_flags

_SECONDS = 5
# Timing this many blocks, before py-spy is attached, takes about half a second.
_TIMED_BLOCKS = 1000


def add_arguments(parser: ArgumentParser) -> None:
    case = "a case id from `dispatchbench list --all`; leave it out to profile a --stmt"
    parser.add_argument("case", metavar="CASE", nargs="?", help=case)
    target_flags.add_statements(parser)
    target_flags.add_sources(parser)
    parser.add_argument("-o", "--output", **flags.FILE, required=True, help="the profile to write")
    text = f"how long to record (default: {_SECONDS})"
    parser.add_argument("-d", "--duration", type=flags.positive_int, metavar="SECONDS", help=text)
    rate = f"samples/s (default: {recorder.RATE_HZ}, or {recorder.NATIVE_RATE_HZ} with --native)"
    parser.add_argument("--rate", type=flags.positive_int, metavar="HZ", help=rate)
    flags.add_native(parser)
    parser.add_argument("--quick", action="store_true", help="record for one second by default")
    target_flags.add_target(parser)


def execute(args: Namespace) -> Exit:
    resolver, target = target_flags.open_target(args)
    if (args.case and args.stmt) or (args.case is None and len(resolver.statements) != 1):
        raise InputError("A profile is of one call. Give either one CASE, or one `--stmt`.")
    choice = target_flags.choice(args).exactly(filter(None, [args.case]))
    side = target_flags.open_side(resolver, target, choice)
    args.case = args.case or next(i for i in side.cases if statement_of(i, resolver.statements))
    respelled = {american(case.id): case for case in side.cases.values()}
    case = side.cases.get(args.case) or respelled.get(args.case)
    if case is None:
        near = difflib.get_close_matches(args.case, side.cases)
        hint = f"Did you mean {some(near)}?" if near else "See `dispatchbench list --all`."
        raise InputError(f"There is no case {code(args.case)}. {hint}")
    if case.skip_reason:
        raise InputError(f"{code(case.id)} cannot run here: {case.skip_reason}.")
    check_writable(args.output)
    for notice in (
        *side_notices(side.provenance, [case.id]),
        *side.drift_notices([case.id]).values(),
    ):
        progress(f"{notice.level}: {notice}")

    seconds = args.duration or (1 if args.quick else _SECONDS)
    rate_hz = args.rate or (recorder.NATIVE_RATE_HZ if args.native else recorder.RATE_HZ)
    with Worker(side.launcher) as worker:
        try:
            worker.ask(requests.prepare(case.id), case.preparing_s(side.launcher.timeout_s))
            measured = worker.ask(requests.survey(case.id, _TIMED_BLOCKS)).round
            profile = recorder.record(worker, case.id, seconds, rate_hz, args.native)
        except WorkerError as error:
            raise CaseError(f"{code(case.id)} failed: {code(error)}.") from error

    timing = recording.Timing(case=case.id, provenance=side.provenance, **vars(measured))
    recording.save(args.output, folded.dumps(profile), timing)
    progress(
        f"Wrote {count(int(profile.total), 'sample')} to {code(args.output)}. "
        f"Without the profiler, a call takes {timing.raw_ns:,.0f} ns."
    )
    return Exit.OK
