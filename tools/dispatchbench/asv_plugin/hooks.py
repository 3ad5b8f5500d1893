"""Wrapping asv's commands and functions.

asv has no hooks for these, so `pyproject.toml` limits its version. Each is wrapped for a reason:

- Each command's ``run_from_conf_args``: to fill in the folders, choose the repository, write the
  machine file, handle signals, and exit with 2 on an error. `asv continuous` goes to the pipeline,
  and `asv compare` to the stored verdicts.
- ``Benchmarks.discover``: to choose the cases, and refuse bad input before any timing.
- ``Publish.run`` and its ``Benchmarks``: to let the site open names that contain slashes, and leave
  out cases that were never measured.
- ``get_spawner``: to run a round's cases in one worker, because forking torch costs more than
  timing a case.
- ``run_benchmarks``: to start new processes for each round of `asv run` and `asv find`, and record
  raw times and causes of failure.
- ``_is_result_better``: to mark asv's table with our verdicts.
- ``write_json``: to replace each file atomically.
- ``Results.load_data``: to name the file and the field if a stored result is damaged.
- ``Results.save``: to write the notes file with the results.
"""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial, partialmethod
from pathlib import Path
from typing import Any

from asv import commands, runner, util
from asv.benchmarks import Benchmarks
from asv.commands import compare, find, publish, run
from asv.commands.asv_profiling import Profile
from asv.commands.compare import Compare
from asv.commands.continuous import Continuous
from asv.commands.publish import Publish
from asv.console import log
from asv.machine import Machine, MachineCollection
from asv.results import Results

from ..base.case_id import ID_PATTERN, case_of
from ..base.errors import Error, Exit, InputError, crash_message, describe_os_error
from ..base.signals import interruptible
from ..base.storage import check_writable, replacing
from ..base.text import escape_unencodable_output
from ..changes.selection import Choice, is_switched_on
from ..render.progress import progress
from ..store.asv.reading import read
from ..targets import asv_config, statements
from ..targets.resolve import Resolver, names_environment
from ..workers.launcher import BOOTSTRAP
from . import continuous, discovery, rounds, site, spawner, table
from .environment import NAME
from .invocation import Invocation, begin
from .repo import CheckoutRepo, NoCheckoutRepo


@cache
def install() -> None:
    for command in util.iter_subclasses(commands.Command):
        command.run_from_conf_args = partial(_run_command, command, command.run_from_conf_args)
    Benchmarks.discover = partial(discovery.discover, Benchmarks.discover)
    Publish.run = partial(site.publish, Publish.run)
    publish.Benchmarks = site.MeasuredBenchmarks
    runner.get_spawner = partial(spawner.choose, runner.get_spawner)
    run.run_benchmarks = find.run_benchmarks = rounds.run_benchmarks
    compare._is_result_better = partial(table.is_result_better, compare._is_result_better)
    util.write_json = partial(_write_whole, util.write_json)
    Results.load_data = partialmethod(_check_then_load, Results.load_data)
    Results.save = partialmethod(_save_with_notes, Results.save)


def _check_then_load(results: Any, original: Callable[..., None], result_dir: str) -> None:
    """asv's own reader raises on a damaged file without naming the file or the field."""
    if (path := Path(result_dir, results._filename)).exists():
        read(path)
    original(results, result_dir)


def _save_with_notes(results: Any, original: Callable[..., None], result_dir: str) -> None:
    original(results, result_dir)
    rounds.save_notes(results)


def _write_whole(original: Callable[..., None], path: str, *arguments: Any, **options: Any) -> None:
    """Write atomically. asv writes in place, so killing it could destroy the stored results."""
    with replacing(Path(path)) as partial_file:
        original(str(partial_file), *arguments, **options)


def _run_command(command: type, original: Callable[..., Any], conf: Any, args: Namespace) -> Any:
    escape_unencodable_output()
    try:
        with interruptible():
            return _run_reporting_errors(command, original, conf, args)
    except KeyboardInterrupt:
        log.flush()
        progress("dispatchbench: interrupted")
        return int(Exit.INTERRUPTED)


def _run_reporting_errors(
    command: type, original: Callable[..., Any], conf: Any, args: Namespace
) -> Any:
    try:
        invocation = _begin(command, conf, args)
        if command is Profile:
            _refuse_our_cases(args.benchmark)
        if command in (run.Run, Continuous, find.Find):
            _describe_machine(args.machine)
            invocation.resolver.allow_building()
            if invocation.resolver.checkout:
                # `asv run` would store the times of another commit's binaries under this commit.
                invocation.resolver.builds.borrows_local_build = command is Continuous
            check_writable(invocation.results_dir / "benchmarks.json")
        if wrapper := {Continuous: continuous.continuous, Compare: table.compare}.get(command):
            return wrapper(invocation, conf, args, partial(original, conf, args))
        status = original(conf, args)
        if command is run.Run and invocation.nothing_runs and not invocation.just_discover:
            raise InputError("Nothing was measured, because every chosen case was skipped.")
        return status
    # asv exits 1 on any error, but 1 from `asv continuous` must mean that a case is slower.
    except Error as error:
        log.error(str(error))
    except util.UserError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        if command is not Continuous:
            raise
        log.error(str(error))
    except OSError as error:
        log.error(describe_os_error(error))
    except Exception as error:
        log.error(crash_message(error))
    return int(Exit.BAD_INPUT)


def _begin(command: type, conf: Any, args: Namespace) -> Invocation:
    asv_config.check(conf, Path(args.config or asv_config.NAME))
    # With --config, asv has changed directory, and only $PWD still says where the user was.
    typed_in = Path(os.environ.get("PWD", ".") if args.config else ".")
    for setting in ("benchmark_dir", "results_dir", "html_dir", "env_dir"):
        setattr(conf, setting, asv_config.expand(getattr(conf, setting), Path()))
    package, cases_file, codes, setups = asv_config.settings(conf, Path.cwd())
    # If the repository that `init` recorded is gone, fail rather than measure the installed torch.
    use_configured_repo = asv_config.is_from_init(conf) and not os.environ.get("DISPATCHBENCH_REPO")
    repo = Path(conf.repo).absolute() if use_configured_repo else None
    names = filter(None, map(vars(args).get, ("base", "branch")))
    # A copy of our own configuration may lie in any repository, and its sides may be environments.
    has_refs = command is not Continuous or not all(names_environment(n, typed_in) for n in names)
    named_repo = bool(repo or os.environ.get("DISPATCHBENCH_REPO"))
    find_library = has_refs and named_repo
    resolver = Resolver.open(repo, package, Path(conf.repo), typed_in, cases_file, find_library)
    resolver.statements = statements.parse(codes, setups, os.environ.get("DISPATCHBENCH_DEVICE"))
    checkout = resolver.checkout
    conf.repo = str(checkout.root) if checkout else conf.repo
    conf.dvcs = CheckoutRepo.dvcs if checkout else NoCheckoutRepo.dvcs
    conf.project = resolver.package
    conf.environment_type = conf.environment_type or NAME

    quick = getattr(args, "quick", False) or is_switched_on("DISPATCHBENCH_QUICK")
    if quick and hasattr(args, "attribute"):
        # Otherwise asv would start a process even for the rounds that it skips.
        args.attribute = {**(args.attribute or {}), "rounds": 1}
        os.environ["DISPATCHBENCH_QUICK"] = "1"
    if hasattr(args, "parallel"):
        # There is no build to parallelize, and a pool would copy our state into other processes.
        args.parallel = 1

    # `asv find` and `asv profile` take one pattern, and the other commands take a list.
    bench = getattr(args, "bench", None) or getattr(args, "benchmark", None) or []
    just_discover = bench == ["just-discover"]
    filters = [] if just_discover else [bench] if isinstance(bench, str) else bench
    flags = [f"--bench={pattern}" for pattern in filters]
    if quick:
        flags.append("--quick")
    elif (rounds_given := (getattr(args, "attribute", None) or {}).get("rounds")) is not None:
        if rounds_given < 1:
            raise InputError(f"`-a rounds={rounds_given}` would measure nothing.")
        flags.append(f"--attribute=rounds={rounds_given}")
    if hasattr(args, "factor") and (factor := table.given_factor()):
        flags.append(f"--factor={factor:g}")
    results_dir = Path(conf.results_dir).absolute()
    choice = Choice.given(filters)
    invocation = Invocation(resolver, results_dir, quick, choice, flags, just_discover)
    # asv's own environments may lack dispatchbench, and they run in other directories.
    os.environ["DISPATCHBENCH_BOOTSTRAP"] = BOOTSTRAP
    if resolver.cases_file:
        os.environ["DISPATCHBENCH_CASES"] = str(resolver.cases_file)
    begin(invocation)
    return invocation


def _refuse_our_cases(benchmark: str | None) -> None:
    case = case_of(benchmark or "") or benchmark or ""
    if ID_PATTERN.fullmatch(case):
        raise InputError(
            "`asv profile` uses cProfile, which costs more than these calls do, and would mostly "
            "show the reference workload. Profile the case with py-spy instead: "
            f"`dispatchbench record {case} --target REF -o FILE`."
        )


def _describe_machine(name: str | None) -> None:
    """Save asv's default description of the machine, so that asv does not prompt for one."""
    name = name or Machine.get_unique_machine_name()
    try:
        MachineCollection.load(name)
    except util.UserError:
        MachineCollection.save(name, {**Machine.get_defaults(), "machine": name})
