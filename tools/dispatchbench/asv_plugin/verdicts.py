"""The two asv commands that judge a pair, kept from judging what the results cannot show."""

from __future__ import annotations

import math
import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from asv import commands
from asv.console import log

from ..errors import InputError
from ..notices import Notice
from ..results import asv_store
from ..results.pairing import FEWEST_ROUNDS
from ..targets.git import UnknownRefError
from ..targets.installation import python_build
from ..targets.provenance import pair_notices
from ..targets.resolve import Target
from .invocation import Invocation

# For sides that took turns. asv's own 1.1 would hide a microsecond on a subclass call, and
# `ROUNDS` in the suite says why normalised times can take less.
FACTOR = 1.05


def continuous(invocation: Invocation, run: Callable[[], Any], args: Namespace) -> Any:
    typed = [args.branch] if args.base is None else [args.base, args.branch]
    pair = invocation.resolver.resolve_pair(typed[0], None if args.base is None else args.branch)
    args.base, args.branch = map(invocation.remember, pair)
    rounds = (args.attribute or {}).get("rounds", FEWEST_ROUNDS)
    if rounds == 1 or _two_pythons(pair):
        # asv would judge by the ratio alone, or by times that are on different scales.
        args.factor = math.inf
    elif args.interleave_rounds is not False:
        args.factor = _given_factor("continuous")
    status = run()
    if not invocation.measured:
        return status

    # By now the warnings have scrolled away.
    _warn(invocation.notices)
    if rounds == 1:
        log.warning("One round shows only that the cases work. No timing was judged.")
    elif rounds < FEWEST_ROUNDS:
        log.warning(f"Do not trust this verdict: asv's test needs {FEWEST_ROUNDS} rounds or more.")
    config = ["--config", args.config] if args.config else []
    log.info(f"For a summary: {shlex.join(['dispatchbench', 'report', *typed, *config])}")
    return status


def compare(invocation: Invocation, run: Callable[[], Any], args: Namespace) -> Any:
    try:
        pair = invocation.resolver.resolve_pair(args.revision1, args.revision2)
    except UnknownRefError:
        return run()  # asv also takes the hash of a result whose commit is gone.
    invocation.resolver.check_comparable(*pair)
    try:
        sides = (asv_store.load(invocation.results_dir, side.id, args.machine) for side in pair)
        base, head = asv_store.best_pair(*sides)
    except InputError:
        return run()  # asv has its own words for missing results.

    ours, theirs = base.notes.provenance, head.notes.provenance
    if not args.env_spec:
        # Left alone, asv would also judge a smoke run's single rounds.
        args.env_spec = [head.environment]
        shared = base.cases.keys() & head.cases.keys()
        if head.notes.quick or ours.python_build != theirs.python_build:
            args.factor = math.inf
        elif all(base.cases[case].runs == head.cases[case].runs for case in shared):
            args.factor = _given_factor("compare")
    _warn(pair_notices(ours, theirs, case_ids=head.cases))
    return run()


def _two_pythons(pair: tuple[Target, Target]) -> bool:
    base, head = pair
    return base.python != head.python and python_build(base.python) != python_build(head.python)


def _warn(notices: list[Notice]) -> None:
    for notice in notices:
        if notice.level == "warning":
            log.warning(str(notice))


def _given_factor(command: str) -> Any:
    """Parse the command line again, to tell a ``--factor`` of 1.1 from none at all."""
    parser, subparsers = commands.make_argparser()
    subparsers.choices[command].set_defaults(factor=FACTOR)
    return parser.parse_args().factor
