"""Measure two versions of the code, and report which cases got slower or faster, and why.

Examples:
  dispatchbench compare main...WORKTREE
  dispatchbench compare main...WORKTREE --setup 'x = torch.ones(2)' --stmt 'x.view(-1)'
  dispatchbench compare v2.12.0 my-branch --repo ~/pytorch -b add/tensor/cpu --margin 30ns
  dispatchbench compare main...WORKTREE --instrument instructions
  dispatchbench compare main...WORKTREE --build 'python setup.py build_ext --inplace'
"""

from argparse import ArgumentParser, Namespace

from ..base.errors import Exit
from ..base.signals import uninterrupted
from ..base.storage import new_run_dir
from ..base.text import code
from ..comparison.full_run import FullRun
from ..comparison.metrics.registry import instrument_class
from ..comparison.metrics.timing import QUICK_PAIRS
from ..render.progress import progress
from ..report.summary import exit_status, print_on_terminal, summary
from . import flags, measuring_flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    target_flags.add_sides(parser)
    target_flags.add_choice(parser)
    target_flags.add_statements(parser)
    measuring_flags.add(parser, "the run")
    quick = f"stop after {QUICK_PAIRS} process pairs and profile one case; finds large changes only"
    parser.add_argument("--quick", action="store_true", help=quick)
    flags.add_profile(parser, default=True)
    flags.add_native(parser)
    flags.add_out(parser, default="a new folder in your user data directory, which is printed")
    flags.add_strict(parser)
    target_flags.add_repository(parser)
    flags.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    """Check the input before measuring, so that a mistake costs no measuring time."""
    choice = target_flags.choice(args)
    options = measuring_flags.options(args, choice)
    resolver = target_flags.resolver(args)
    run = FullRun(resolver, choice, instrument_class(args.instrument), options, uninterrupted)
    resolver.allow_building(args.build)
    base, head = resolver.comparable_pair(args.base, args.head)
    out = new_run_dir(args.out)
    try:
        comparison = run.run(base, head, out)
    finally:
        if run.comparison and flags.is_for_terminal(args.format):
            print_on_terminal(run.comparison, code(out / "summary.md"))
        elif run.comparison:
            flags.show(args.format, summary(run.comparison), run.comparison.to_json())
    progress(f"Saved in {out}")
    return exit_status(comparison, args.strict)
