"""The places where the plugin wraps asv: each command, discovery, running and saving."""

from __future__ import annotations

import math
import os
import re
import shlex
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from asv import commands, util
from asv.benchmarks import Benchmarks
from asv.commands import find, run
from asv.commands.compare import Compare
from asv.commands.continuous import Continuous
from asv.console import log
from asv.machine import Machine, MachineCollection
from asv.results import Results

from ..errors import Error
from ..targets.git import UnknownRefError
from ..targets.resolve import Resolver
from . import preflight, rounds
from .environment import NAME, OverlayEnvironment
from .invocation import Invocation, begin, current
from .repo import CheckoutRepo, NoCheckoutRepo

# asv's own 1.1 is meant for raw times, and would hide a microsecond on a subclass call.
# `ROUNDS` in the suite says why normalised times can take this one.
DEFAULT_FACTOR = 1.05


@cache
def install() -> None:
    for command in util.iter_subclasses(commands.Command):
        command.run_from_conf_args = partial(_run_command, command, command.run_from_conf_args)
    Benchmarks.discover = partial(_discover, Benchmarks.discover)
    run.run_benchmarks = find.run_benchmarks = rounds.run_benchmarks

    save = Results.save

    def save_with_notes(results: Any, result_dir: str) -> None:
        save(results, result_dir)
        rounds.save_notes(results)

    Results.save = save_with_notes


def _run_command(command: type, original: Callable[..., Any], conf: Any, args: Namespace) -> Any:
    try:
        invocation = _begin(conf, args)
        if command in (run.Run, Continuous, find.Find):
            _describe_machine(args.machine)
        if command in (Continuous, Compare):
            args.factor = _factor(command)
        if command is Compare:
            _check_stored_pair(invocation, args)
        if command is Continuous:
            return _continuous(invocation, original, conf, args)
        return original(conf, args)
    except Error as error:
        raise util.UserError(str(error)) from error


def _begin(conf: Any, args: Namespace) -> Invocation:
    resolver = Resolver.open(None, None, around=Path(conf.repo))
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
    invocation = Invocation(resolver, Path(conf.results_dir).absolute(), quick, filters)
    begin(invocation)
    return invocation


def _describe_machine(name: str | None) -> None:
    """Give asv the defaults that it would otherwise ask a terminal to confirm."""
    name = name or Machine.get_unique_machine_name()
    try:
        MachineCollection.load(name)
    except util.UserError:
        MachineCollection.save(name, {**Machine.get_defaults(), "machine": name})


def _factor(command: type) -> Any:
    """Parse the command line again, to tell a ``--factor`` of 1.1 from none at all."""
    parser, subparsers = commands.make_argparser()
    subparsers.choices[command.__name__.lower()].set_defaults(factor=DEFAULT_FACTOR)
    return parser.parse_args().factor


def _check_stored_pair(invocation: Invocation, args: Namespace) -> None:
    try:
        pair = invocation.resolver.resolve_pair(args.revision1, args.revision2)
    except UnknownRefError:
        return  # asv also takes the hash of a result whose commit is gone.
    invocation.resolver.check_comparable(*pair)


def _continuous(
    invocation: Invocation, original: Callable[..., Any], conf: Any, args: Namespace
) -> Any:
    typed = [args.branch] if args.base is None else [args.base, args.branch]
    pair = invocation.resolver.resolve_pair(typed[0], args.base and args.branch)
    args.base, args.branch = map(invocation.remember, pair)
    if invocation.quick:
        # From one round asv would judge by the ratio alone.
        args.factor = math.inf
    status = original(conf, args)

    # By now the warnings have scrolled away.
    for notice in invocation.notices:
        if notice.level == "warning":
            log.warning(str(notice))
    if invocation.quick:
        log.warning("A quick run shows only that the cases work. It judges no timing.")
    config = ["--config", args.config] if args.config else []
    log.info(f"For a summary: {shlex.join(['dispatchbench', 'report', *typed, *config])}")
    return status


def _discover(
    original: Callable[..., Any],
    conf: Any,
    repo: Any,
    environments: list[Any],
    commit_hashes: list[str],
    regex: Any = None,
    check: bool = False,
) -> Any:
    if any(isinstance(env, OverlayEnvironment) for env in environments):
        invocation = current()
        commit_hashes = commit_hashes or [repo.get_hash_from_name(conf.branches[0])]
        if names := preflight.check(invocation, commit_hashes):
            regex = [f"^{re.escape(name)}$" for name in names]
    return original(conf, repo, environments, commit_hashes, regex=regex, check=check)
