"""Find the commit at which a case or a statement became slower or faster.

The checkout is never touched. After an interruption, the same command goes on where it stopped.
The exit status is 0 if one commit is named, and 4 if there are only candidates or nothing moved.

Examples:
  dispatchbench bisect v2.12.0 main -b add/subclass/cpu
  dispatchbench bisect main~40 main --setup 'x = torch.ones(2)' --stmt 'x.view(-1)'
"""

from argparse import ArgumentParser, Namespace

from ..base.errors import Exit, InputError
from ..base.text import code
from ..bisection.bisector import Bisector
from ..bisection.report import bisection_report
from . import flags, measuring_flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("base", metavar="GOOD", help="a commit from before the change")
    parser.add_argument("head", metavar="BAD", help="a later commit, whether slower or faster")
    target_flags.add_choice(parser)
    target_flags.add_statements(parser)
    target_flags.add_sources(parser, searches=True)
    measuring_flags.add(parser, "the first and the last comparison")
    target_flags.add_repository(parser)
    flags.add_format(parser)
    parser.set_defaults(profile=False, native=False, quick=False)


def execute(args: Namespace) -> Exit:
    choice, cost = target_flags.choice(args), measuring_flags.cost(args)
    resolver = target_flags.resolver(args)
    if resolver.checkout is None:
        raise target_flags.not_in_a_checkout(resolver.package)
    resolver.allow_building(args.build)
    good, bad = resolver.resolve(args.base), resolver.resolve(args.head)
    for end in (end for end in (good, bad) if end.kind != "commit"):
        raise InputError(f"`bisect` needs two commits, and {code(end.name)} is not one.")
    found = Bisector(resolver, (good, bad), choice, cost).run()
    flags.show(args.format, bisection_report(found), found.to_json())
    return found.status
