"""Every request that a worker answers.

``worker.ask(requests.prepare(case))`` runs ``prepare`` in the worker, and returns its result. The
controlling process imports this module too, so whatever needs torch is imported inside a request.
"""

import contextlib
import ctypes
import importlib
import io
import os
import runpy
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import starmap
from typing import TYPE_CHECKING, Any

from . import ancestor, environment, forks, launch, pinning
from .inspection.breakpoints import Watched
from .programs.model import Line, Program, SiteTrial, Spot, Stop
from .programs.time_limit import limited
from .replies import (
    FunctionRun,
    Gpu,
    Imported,
    Inspected,
    ListedCase,
    Location,
    OtherSide,
    Search,
    Slices,
    StatementTrial,
    Survey,
)
from .session import ForkFailed, Heartbeat, Session, request
from .shared_imports import import_ns
from .timing import heap, import_time, layout

if TYPE_CHECKING:
    from .cases.case import Case
    from .inspection.inspection import Inspection
    from .programs.entries import Entries
    from .programs.sites import Site

# A branch that ends has this long for the teardown of its fixtures.
_TEARDOWN_S = 3
_PR_SET_PTRACER = 0x59616D61
# Blocks this long keep the time between them under 1% of a profile.
_SPIN_BLOCK_NS, _SHORTER_IF_RENEWING = 20_000_000, 20
# After other cases have run, this many calls bring even a short block to its steady time.
_SWEEP_WARM_UP_CALLS = 30


def _case(case_id: str) -> "Case":
    from .sources import registry

    return registry.find(case_id)


def _stay(session: Session, reply: object, prepares: bool = False) -> None:
    """Answer requests from inside a program, until one needs another, or the branch ends."""
    is_in_branch = session.is_branch

    def ends(name: str) -> bool:
        if name == "end_branch" and is_in_branch:
            signal.alarm(_TEARDOWN_S)
            return True
        return name in ("open_program", "open_group") or (name == "prepare" and not prepares)

    session.send(result=reply)
    session.stay(ends)


# Starting a side


@request
def pid(session: Session) -> int:
    return os.getpid()


@request
def locate(session: Session, package: str) -> Location:
    """Find the package's folders and version without importing it."""
    return environment.locate(package)


@request
def fork_worker(
    session: Session, folder: str, cores: list[int], plan: dict[str, Any] | None
) -> None:
    """Reply once before the sockets are sent. This worker and the new one then reply again."""
    heap.fill_holes()
    session.send(result=None)
    if ancestor.fork_worker(session, folder, cores) and plan:
        launch.follow(plan)


@request
def share_torch(session: Session, bytecode: str, binaries: Sequence[str]) -> None:
    """Import torch in an ancestor, which has followed no plan, or load only these ``binaries``."""
    pinning.cache_bytecode_in(bytecode)
    with session.importing():
        if binaries:
            import_time.shared_ns += import_ns("numpy") + import_time.loading_ns(binaries)
        else:
            importlib.import_module("torch")


@request
def share_imports(session: Session, by_package: Sequence[str], by_cases: Sequence[str]) -> None:
    """Import modules for the forks. The time of those ``by_package`` counts toward its import."""
    with session.importing():
        import_time.shared_ns += sum(map(import_ns, by_package))
        for module in by_cases:
            import_ns(module)


@request
def may_fork_for(session: Session, packages: Sequence[str]) -> bool:
    """torch imports the libraries that register themselves as its device backends."""
    return forks.can_fork() and sys.modules.keys().isdisjoint(packages)


@request
def watch_files(session: Session) -> None:
    """The watch slows some calls down, so this process can no longer time any."""
    pinning.watch_files()


@request
def load(
    session: Session, package: str, heap_seed: int | None = None, cores: Sequence[int] = ()
) -> float:
    """Import torch and the package, and return the ns that the package took.

    A shuffle before that puts their objects at new addresses.
    """
    if heap_seed is not None:
        layout.shuffle_heap(heap_seed)
    with session.importing(), import_time.in_turn_on(cores):
        if package != "torch":
            importlib.import_module("torch")
        own_ns = import_time.own_ns(package)
    session.package_modules = list(sys.modules)
    return own_ns + import_time.shared_ns


@request
def imported(session: Session, packages: Sequence[str]) -> Imported:
    return environment.imported(packages)


@request
def modules(session: Session) -> list[str]:
    return session.package_modules


@request
def describe_build(session: Session) -> tuple[dict[str, str], Gpu]:
    """Import the suite, and return torch's build flags and its GPU."""
    with session.importing():
        from .cases import devices
        from .sources import registry

        registry.offers()
    return environment.build_flags(), session.in_fork(devices.describe)


# Finding its cases. These run the user's code only in forks.


@request
def use_settings(session: Session, settings: Mapping[str, Any]) -> dict[str, Search | None]:
    """Give the sources their settings. Return those that have an offer, each with its search."""
    from .sources import registry

    registry.use(settings)
    return {source: offer.search for source, offer in registry.offers().items()}


@request
def search(session: Session, source: str) -> Sequence[Mapping[str, Any]]:
    from .sources import registry

    return session.in_fork(session.importing()(registry.offers()[source].find))


@request
def list_cases(session: Session, only_built_in: bool) -> list[ListedCase]:
    from .sources import registry

    def listed() -> list[ListedCase]:
        with session.importing():
            cases = registry.all_cases(registry.BUILT_IN if only_built_in else registry.SOURCES)
        names = [each.name for each in fields(ListedCase)]
        return [ListedCase(*(getattr(case, name) for name in names)) for case in cases.values()]

    return session.in_fork(listed)


@request
def try_case(session: Session, case: str, timeout_s: float, statements: int) -> StatementTrial:
    from .cases import trial
    from .setup_imports import with_imports_shared

    def tried(set_up: Callable[[], None]) -> StatementTrial:
        with session.importing():
            loop = _case(case).cold_loop()
        set_up()
        return trial.try_out(_case(case), loop, timeout_s, statements)

    return with_imports_shared(session, tried)


@request
def is_untouched(session: Session) -> bool:
    return not session.touched


# Searching the user's tests and benchmarks


@request
def branch(session: Session) -> None:
    """Let a fork answer the next requests. If it dies, that is the reply, and this goes on."""
    if not forks.can_fork():
        session.touched = True
    elif fork := forks.Fork.start():
        raise ForkFailed(forks.Died(fork.wait()))
    else:
        session.is_branch = True


@request
def end_branch(session: Session) -> None:
    if session.is_branch:
        os._exit(0)


@request
def open_program(session: Session, program: dict[str, Any], timeout_s: float) -> list[str]:
    """Return the names of its entries, which the next two requests can then run."""
    from .programs import running

    def opened(entries: "Entries") -> list[str]:
        loading.close()
        session.entries = entries
        _stay(session, list(entries))
        return []

    with contextlib.ExitStack() as loading:
        loading.enter_context(limited(timeout_s, Heartbeat(session.channel).beat))
        loading.enter_context(session.importing())
        return running.with_entries(Program(**program), (), opened)


@request
def find_stops(
    session: Session,
    program: dict[str, Any],
    entry: str,
    wanted: dict[str, list[int]],
    enough_s: float | None,
    timeout_s: float,
) -> list[Stop]:
    """Run an entry. Once it has run a ``wanted`` line, it may be left after ``enough_s``."""
    from .programs import running

    with limited(timeout_s, Heartbeat(session.channel).beat):
        return running.stops_of(session.entries[entry], Program(**program), wanted, enough_s)


@request
def try_spot(
    session: Session,
    spot: dict[str, Any],
    goals: Mapping[str, Sequence[Line]],
    longest_ns: float | None,
    timeout_s: float,
) -> SiteTrial:
    from .inspection.site_trial import try_out
    from .programs import running

    own, started = Spot.of(spot), time.monotonic()

    def tried(site: "Site") -> SiteTrial:
        arrival_s = time.monotonic() - started
        return replace(try_out(site, own.renewal, goals, longest_ns), arrival_s=arrival_s)

    with limited(timeout_s, Heartbeat(session.channel).beat):
        return running.at_site(session.entries, own, tried)


# Timing


@request
def open_group(session: Session, case: str) -> None:
    """Collect the case's file, so that branches can share it."""
    _case(case).in_group(lambda: _stay(session, None, prepares=True))


@request
def prepare(session: Session, case: str) -> None:
    """Build the case's loop, which the requests below need unless they say otherwise."""
    if case in session.loops:
        return
    with session.importing():
        found = _case(case)

    def prepared() -> None:
        with session.importing():
            session.loops[case] = found.prepare()
        if found.is_in_program:
            _stay(session, None)
            del session.loops[case]

    found.within(prepared)


@request
def block(session: Session, case: str, calls: int) -> float:
    """Return the ns per call in one block, after other cases have run."""
    loop = session.loops[case]
    is_sized = _case(case).call.rough_ns or _case(case).is_in_program
    fitting = max(1, loop.at_most(calls)) if is_sized else calls
    return loop.ns_per_call(fitting, _SWEEP_WARM_UP_CALLS)


@request
def time_blocks(session: Session, case: str, calls: int, blocks: int) -> list[float]:
    """Return the ns per call in each block. An extra first block refills the caches."""
    return session.loops[case].blocks(blocks + 1, calls, warm_up=0)[1:]


@request
def can_fork(session: Session) -> bool:
    return forks.can_fork()


@request
def first_to_start_a_thread(session: Session, cases: list[str], timeout_s: float) -> int | None:
    """Prepare the cases in a fork, and return that one's index. Timing reports any failure."""

    def search(_: object) -> int | None:
        for number, case in enumerate(cases):
            with contextlib.suppress(Exception), forks.killed_after(timeout_s):
                _case(case).prepare()
            if not forks.can_fork():
                return number
        return None

    found = forks.in_fork(search, Heartbeat(session.channel).beat) if forks.can_fork() else None
    return None if isinstance(found, forks.Died) else found


@request
def new_layout(session: Session, seed: int, fork: bool, renew: str | None = None) -> None:
    """Change the memory layout. A fork takes over, and gets new physical pages as it writes."""
    if fork:
        heap.fill_holes()
    if fork and (successor := forks.Fork.start()):
        if session.is_branch:
            successor.end_alike()
        successor.report_exit(session.channel.fileno())
        os._exit(0)
    layout.reset_method_cache()
    layout.shuffle_heap(seed)
    if renew:
        _case(renew).renew(session.loops[renew])


@request
def alternate(
    session: Session,
    case: str,
    *,
    renew: bool,
    warm_up: int,
    pipes: tuple[str, str],
    timeout_s: float,
    mine: list[bool],
    calls: int,
    blocks: int,
    refill: bool,
) -> Slices | OtherSide:
    """Take turns with the other side. ``pipes`` are this side's inbox and the other's."""
    from .timing import alternation

    loop = session.loops[case]
    try:
        with alternation.connected(*pipes, timeout_s, Heartbeat(session.channel).beat) as token:
            if renew:
                _case(case).renew(loop)
            loop.blocks(0, 0, warm_up)
            return Slices(*alternation.take(loop, token, mine, calls, blocks, refill))
    except alternation.TokenLost as lost:
        return lost.cause


@request
def survey(
    session: Session, case: str, blocks: int, calls: int = 0, digest: bool = False
) -> Survey:
    """Time ``blocks`` against the reference, and find the loop's share in a block of ``calls``."""
    from .timing import drift

    loop = session.loops[case]
    return Survey(
        drift.measure_round(_case(case).reference, loop, blocks) if blocks else None,
        loop.own_share(calls) if calls else None,
        loop.code_digest() if digest else None,
    )


@request
def calibrate(session: Session, sweeps: int) -> dict[str, float]:
    from .timing import drift

    return drift.calibrate(sweeps)


@request
def asv_discovery(session: Session, arguments: list[str]) -> None:
    """List the benchmarks as asv's script would, in a fork."""

    def discover() -> None:
        with session.importing():
            importlib.import_module("asv_runner.discovery")._discover(arguments)

    session.in_fork(discover)


@request
def asv_benchmark(session: Session, arguments: list[str]) -> tuple[str, int]:
    """Run a benchmark like asv's fork server, but in-process. Return its output and status."""
    output, status = io.StringIO(), 0
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            with session.importing():
                importlib.import_module("asv_runner.run")._run(arguments)
        except Exception:
            traceback.print_exc()
            status = 1
    return output.getvalue(), status


# Inspecting and profiling


def _inspection(session: Session, timeout_s: float, fork: bool) -> "Inspection":
    from .inspection.inspection import Inspection

    session.touched |= not (fork and forks.can_fork())
    return Inspection(Heartbeat(session.channel).beat, timeout_s, fork)


@request
def trace_lines(
    session: Session,
    cases: list[str],
    files: dict[str, str],
    native: Sequence[Sequence[Any]],
    timeout_s: float,
    fork: bool,
) -> dict[str, Inspected]:
    """The cases need not be prepared. See ``Inspection.trace``."""
    return _inspection(session, timeout_s, fork).trace(cases, files, [*starmap(Watched, native)])


@request
def cold_calls(
    session: Session, cases: dict[str, int | None], patient: bool, timeout_s: float, fork: bool
) -> dict[str, Inspected]:
    """The cases must not have been prepared. See ``Inspection.measure``."""
    return _inspection(session, timeout_s, fork).measure(cases, patient)


@request
def results(
    session: Session, cases: list[str], seed: int, timeout_s: float, fork: bool
) -> dict[str, Inspected]:
    """Describe what one call of each case returns. ``seed`` is for the call's random numbers."""
    return _inspection(session, timeout_s, fork).results(cases, seed)


@request
def long_runs(
    session: Session, cases: list[str], timeout_s: float, fork: bool
) -> dict[str, Inspected]:
    """Run each case without a pause, to look for costs that short blocks miss."""
    return _inspection(session, timeout_s, fork).long_runs(cases)


@request
def trace_calls(session: Session, case: str) -> tuple[list[FunctionRun], str | None]:
    """Return the Python functions that the case runs, and the one built-in that it calls itself."""
    from .inspection import call_trace, native_calls

    loop = session.loops[case]
    return call_trace.functions_run(loop), native_calls.outer_call(loop)


@request
def spin(session: Session, case: str, profiler_parent: int) -> int:
    """Run the hot loop until the next request arrives. Reply with the pid at the start and end."""
    if sys.platform == "linux":
        # Let the children of that process, such as py-spy, attach. Yama allows only ancestors.
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (profiler_parent, 0, 0, 0)))
    loop = session.loops[case]
    # py-spy slows a deep stack so much that a turn could end while a long block's inputs are made.
    calls = loop.calls_in(_SPIN_BLOCK_NS / (_SHORTER_IF_RENEWING if loop.renews else 1))
    # The next request is sent only after this reply, so no read buffer hides it from `select`.
    session.send(result=os.getpid())
    while not select.select([session.channel], [], [], 0)[0]:
        loop.ns_per_call(calls)
    return os.getpid()


@request
def measure_with(session: Session, script: str, case: str) -> Any:
    """Call ``measure(loop)`` in an instrument's own script."""
    return runpy.run_path(script)["measure"](session.loops[case])


# Counting instructions


@request
def can_count(session: Session) -> bool:
    from .inspection import counting

    return counting.has_hooks()


@request
def bytecodes(session: Session, case: str) -> tuple[list[tuple[tuple[str, ...], float]], bool]:
    from .inspection import counting

    return counting.bytecodes(session.loops[case])


@request
def start_counting(
    session: Session, cases: list[str], vgdb: str, locate: bool
) -> dict[str, tuple[str | None, list[tuple[str, str | None, str]]]]:
    """Turn valgrind's instrumentation on. With ``locate``, return the cases' native calls."""
    from .inspection import counting

    loops = {case: session.loops[case] for case in cases}
    located = counting.locate_native_calls(loops, vgdb) if locate else {}
    session.counting = counting.Counting(loops, vgdb)
    return located


@request
def count(session: Session, case: str | None, calls: int, skip: int) -> None:
    assert session.counting is not None
    session.counting.block(case, calls, skip)
