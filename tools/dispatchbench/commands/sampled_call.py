"""The flags that name one call, and timing and sampling it, for `record` and `profile`."""

import contextlib
import difflib
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from ..base.case_id import american
from ..base.errors import CaseError, InputError
from ..base.notices import Notice
from ..base.text import code, some
from ..instruments.pyspy import recorder
from ..measured import requests
from ..profiles.model import Profile
from ..render.progress import progress, watching
from ..store.recording import Timing
from ..targets.preparer import Preparer
from ..targets.provenance import side_notices
from ..targets.side import CaseInfo, Side
from ..targets.statements import statement_of
from ..workers.worker import Worker, WorkerError
from . import flags, target_flags

# Timing this many blocks, before py-spy is attached, takes about half a second.
_TIMED_BLOCKS = 1000
# A profile of a slow statement must hold a few whole calls.
_FEWEST_CALLS = 2


def add_arguments(parser: ArgumentParser, default_duration: str) -> None:
    target_flags.add_statements(parser)
    target_flags.add_sources(parser)
    text = f"how long to record (default: {default_duration}, but at least {_FEWEST_CALLS} calls)"
    parser.add_argument("-d", "--duration", type=flags.positive_int, metavar="SECONDS", help=text)
    rate = f"samples/s (default: {recorder.RATE_HZ}, or {recorder.NATIVE_RATE_HZ} with --native)"
    parser.add_argument("--rate", type=flags.positive_int, metavar="HZ", help=rate)
    flags.add_native(parser)
    parser.add_argument("--quick", action="store_true", help="record for one second by default")
    target_flags.add_target(parser)


@contextlib.contextmanager
def prepared(args: Namespace) -> Iterator[tuple[Worker, Side, CaseInfo]]:
    resolver, target = target_flags.open_target(args)
    named = bool(args.case) + len(resolver.statements)
    if named > 1 or not (named or args.sources):
        raise InputError("A profile is of one call. Give either one CASE, or one `--stmt`.")
    choice = target_flags.choice(args).exactly(filter(None, [args.case]))
    with contextlib.closing(Preparer(resolver)) as preparer:
        side = target_flags.side_of(preparer, target, choice)
        case = _case(side, args.case or _only_case(side))
        progress(f"Preparing {code(side.provenance.label(case.id))}")
        with preparer.timing_worker(side) as worker:
            try:
                worker.ask(requests.prepare(case.id), case.preparing_s(side.launcher.timeout_s))
                yield worker, side, case
            except WorkerError as error:
                raise CaseError(f"{code(case.id)} failed: {code(error)}.") from error


def _case(side: Side, name: str) -> CaseInfo:
    respelled = {american(case.id): case for case in side.cases.values()}
    case = side.cases.get(name) or respelled.get(name)
    if case is None:
        near = difflib.get_close_matches(name, side.cases)
        hint = f"Did you mean {some(near)}?" if near else "See `dispatchbench list --all`."
        raise InputError(f"There is no case {code(name)}. {hint}")
    if case.skip_reason:
        raise InputError(f"{code(case.id)} cannot run here: {case.skip_reason}.")
    return case


def _only_case(side: Side) -> str:
    typed = [case for case in side.cases if statement_of(case, side.provenance.statements)]
    found = typed or [case.id for case in side.provenance.program_cases]
    if len(found) > 1:
        raise InputError(
            f"A profile is of one call, and `--from` has {len(found)}: {some(found)}. Give one of "
            "them as CASE. `dispatchbench list` with the same `--from` shows them all."
        )
    return found[0]


def notices(side: Side, case: CaseInfo) -> list[Notice]:
    return [*side_notices(side.provenance, [case.id]), *side.drift_notices([case.id]).values()]


def sample(
    worker: Worker, side: Side, case: CaseInfo, args: Namespace, default_s: int
) -> tuple[Profile, Timing]:
    """Return the prepared case's samples, and its time without the profiler."""
    least_s = math.ceil(_FEWEST_CALLS * (case.call_ns or 0) / 1e9)
    seconds = args.duration or max(1 if args.quick else default_s, least_s)
    rate_hz = args.rate or (recorder.NATIVE_RATE_HZ if args.native else recorder.RATE_HZ)
    with watching(f"Recording for {seconds} s") as watch:
        watch(0, "Timing the call")
        measured = worker.ask(requests.survey(case.id, _TIMED_BLOCKS)).round
        profile = recorder.record(worker, case.id, seconds, rate_hz, args.native, seconds, watch)
    return profile, Timing(case=case.id, provenance=side.provenance, **vars(measured))
