"""Profile one case or statement with py-spy, and write the profile as folded stacks.

The time of a call without the profiler goes to FILE.timing, from which `diff` gets its ns.

Examples:
  dispatchbench record add/subclass/cpu -o head.folded --repo ~/pytorch --target WORKTREE
  dispatchbench record --setup 'x = torch.ones(2)' --stmt '1 - x' -o rsub.folded
"""

from argparse import ArgumentParser, Namespace

from ..base.errors import Exit
from ..base.storage import check_writable
from ..base.text import code, count
from ..profiles.readers import folded
from ..render.progress import progress
from ..store import recording
from . import flags, sampled_call

_SECONDS = 5


def add_arguments(parser: ArgumentParser) -> None:
    case = "a case id from `dispatchbench list --all`; leave it out to profile a --stmt"
    parser.add_argument("case", metavar="CASE", nargs="?", help=case)
    parser.add_argument("-o", "--output", **flags.FILE, required=True, help="the profile to write")
    sampled_call.add_arguments(parser, str(_SECONDS))


def execute(args: Namespace) -> Exit:
    check_writable(args.output)
    with sampled_call.prepared(args) as (worker, side, case):
        for notice in sampled_call.notices(side, case):
            progress(f"{notice.level}: {notice}")
        profile, timing = sampled_call.sample(worker, side, case, args, _SECONDS)
    recording.save(args.output, folded.dumps(profile), timing)
    progress(
        f"Wrote {count(int(profile.total), 'sample')} to {code(args.output)}. "
        f"Without the profiler, a call takes {timing.raw_ns:,.0f} ns."
    )
    return Exit.OK
