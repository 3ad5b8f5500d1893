"""The places where the plugin wraps asv: each command, discovery, running, saving, publishing."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from asv import commands, runner, util
from asv.benchmarks import Benchmarks
from asv.commands import find, publish, run
from asv.commands.compare import Compare
from asv.commands.continuous import Continuous
from asv.commands.publish import Publish
from asv.machine import Machine, MachineCollection
from asv.results import Results

from .. import asv_config
from ..errors import Error, InputError
from ..results.asv_store import BENCHMARK_PREFIX
from ..selection import Choice
from ..storage import check_writable, replacing
from ..targets.resolve import Resolver
from . import preflight, rounds, site, spawner, verdicts
from .environment import NAME, OverlayEnvironment
from .invocation import Invocation, begin, current
from .repo import CheckoutRepo, NoCheckoutRepo


@cache
def install() -> None:
    for command in util.iter_subclasses(commands.Command):
        command.run_from_conf_args = partial(_run_command, command, command.run_from_conf_args)
    Benchmarks.discover = partial(_discover, Benchmarks.discover)
    Publish.run = partial(site.publish, Publish.run)
    publish.Benchmarks = site.MeasuredBenchmarks
    runner.get_spawner = partial(spawner.choose, runner.get_spawner)
    run.run_benchmarks = find.run_benchmarks = rounds.run_benchmarks
    util.write_json = partial(_write_whole, util.write_json)

    save = Results.save

    def save_with_notes(results: Any, result_dir: str) -> None:
        save(results, result_dir)
        rounds.save_notes(results)

    Results.save = save_with_notes


def _write_whole(original: Callable[..., None], path: str, *arguments: Any, **options: Any) -> None:
    """asv writes in place, so a run that is killed there would cost the stored results."""
    with replacing(Path(path)) as partial_file:
        original(str(partial_file), *arguments, **options)


def _run_command(command: type, original: Callable[..., Any], conf: Any, args: Namespace) -> Any:
    try:
        invocation = _begin(conf, args)
        if command in (run.Run, Continuous, find.Find):
            _describe_machine(args.machine)
            check_writable(invocation.results_dir / "benchmarks.json")
        judge = {Continuous: verdicts.continuous, Compare: verdicts.compare}.get(command)
        if judge:
            return judge(invocation, partial(original, conf, args), args)
        return original(conf, args)
    except Error as error:
        raise util.UserError(str(error)) from error


def _begin(conf: Any, args: Namespace) -> Invocation:
    # With --config, asv has left the user's folder, which only the shell's variable still names.
    typed_in = Path(os.environ.get("PWD", ".") if args.config else ".")
    for setting in ("benchmark_dir", "results_dir", "html_dir", "env_dir"):
        setattr(conf, setting, asv_config.expand(getattr(conf, setting), Path()))
    package, cases = (asv_config.chosen(conf, setting) for setting in ("package", "cases"))
    cases_file = Path(cases).absolute() if cases else None
    # If the repository that `init` noted is gone, the installed torch must not stand in for it.
    is_meant = asv_config.is_from_init(conf) and not os.environ.get("DISPATCHBENCH_REPO")
    repo = Path(conf.repo).absolute() if is_meant else None
    resolver = Resolver.open(repo, package, Path(conf.repo), typed_in, cases_file)
    checkout = resolver.checkout
    conf.repo = str(checkout.root) if checkout else conf.repo
    conf.dvcs = CheckoutRepo.dvcs if checkout else NoCheckoutRepo.dvcs
    conf.project = resolver.package
    conf.environment_type = conf.environment_type or NAME

    quick = getattr(args, "quick", False) or os.environ.get("DISPATCHBENCH_QUICK") == "1"
    if quick and hasattr(args, "attribute"):
        # Left alone, asv would start a process for each of the rounds that it then passes over.
        args.attribute = {**(args.attribute or {}), "rounds": 1}
        os.environ["DISPATCHBENCH_QUICK"] = "1"
    if hasattr(args, "parallel"):
        # There is no build to parallelise, and a pool would take this state to other processes.
        args.parallel = 1

    bench = getattr(args, "bench", None) or []
    filters = [bench] if isinstance(bench, str) else [b for b in bench if b != "just-discover"]
    flags = [f"--bench={pattern}" for pattern in filters]
    if quick:
        flags.append("--quick")
    elif (rounds_given := (getattr(args, "attribute", None) or {}).get("rounds")) is not None:
        if rounds_given < 1:
            raise InputError(f"`-a rounds={rounds_given}` would measure nothing.")
        flags.append(f"--attribute=rounds={rounds_given}")
    results_dir = Path(conf.results_dir).absolute()
    invocation = Invocation(resolver, results_dir, quick, Choice.given(filters), flags)
    # For an environment that is not ours, whose processes stand in other folders.
    if resolver.cases_file:
        os.environ["DISPATCHBENCH_CASES"] = str(resolver.cases_file)
    begin(invocation)
    return invocation


def _describe_machine(name: str | None) -> None:
    """Give asv the defaults that it would otherwise ask a terminal to confirm."""
    name = name or Machine.get_unique_machine_name()
    try:
        MachineCollection.load(name)
    except util.UserError:
        MachineCollection.save(name, {**Machine.get_defaults(), "machine": name})


def _discover(
    original: Callable[..., Any],
    conf: Any,
    repo: Any,
    environments: list[Any],
    commit_hashes: list[str],
    regex: Any = None,
    check: bool = False,
) -> Any:
    invocation = current()
    if any(isinstance(env, OverlayEnvironment) for env in environments):
        commit_hashes = commit_hashes or [repo.get_hash_from_name(conf.branches[0])]
        case_ids = preflight.check(invocation, commit_hashes)
    else:
        case_ids = preflight.check_installed(invocation)
    regex = [f"^{re.escape(BENCHMARK_PREFIX + case_id)}$" for case_id in case_ids]
    if not invocation.choice.patterns:
        regex.append(f"^(?!{re.escape(BENCHMARK_PREFIX)})")  # Any other benchmark in the folder.
    return original(conf, repo, environments, commit_hashes, regex=regex, check=check)
