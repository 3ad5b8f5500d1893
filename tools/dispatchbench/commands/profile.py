"""Show where the time of one case, statement or recording goes, by function and by line.

A CASE or a --stmt is timed, and then sampled with py-spy. A FILE is any profile that `diff` reads.
It takes only --sort, --top, --svg and --format.

Examples:
  dispatchbench profile add/subclass/cpu --repo ~/pytorch --target WORKTREE --svg add.svg
  dispatchbench profile --setup 'x = torch.ones(2)' --stmt '1 - x'
  dispatchbench profile head.folded
"""

import os
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ..base.case_id import ID_PATTERN, CaseId
from ..base.errors import Exit, InputError
from ..base.storage import write_text
from ..base.text import code
from ..changes.selection import DEVICES
from ..explain.breakdown import Breakdown, breakdown
from ..explain.sources import Sources, typed_code
from ..measured import requests
from ..measured.timing.loop import FILE
from ..profiles.causes import LOOP, is_loop
from ..profiles.difference import MEASURES
from ..profiles.flamegraph import flamegraph
from ..profiles.matching import stable_name
from ..profiles.model import Profile, Reading
from ..profiles.reading import STDIN
from ..profiles.tree import call_tree
from ..report.breakdown_table import breakdown_report, unit_words
from ..store import recording
from ..targets.statements import statement_of
from . import flags, profile_files, sampled_call

# At py-spy's default rates, these give a share to 1 point, and to 4 with native frames.
_SECONDS, _NATIVE_SECONDS = 2, 5


def add_arguments(parser: ArgumentParser) -> None:
    case = "a case id from `dispatchbench list --all`, or a profile; leave it out for a --stmt"
    parser.add_argument("case", metavar="CASE|FILE", nargs="?", help=case)
    _add_recording(parser)
    output = parser.add_argument_group("output")
    sort = "rank and color by a function's own cost, or include its callees (default: self)"
    output.add_argument("--sort", choices=MEASURES, default="self", help=sort)
    top = "number of functions, and of lines, to list (default: %(default)s)"
    output.add_argument("--top", **flags.COUNT, default=15, help=top)
    output.add_argument("--svg", **flags.FILE, help="write a flamegraph")
    flags.add_format(parser)


def _add_recording(parser: ArgumentParser) -> None:
    sampled_call.add_arguments(parser, f"{_SECONDS}, or {_NATIVE_SECONDS} with --native")


def execute(args: Namespace) -> Exit:
    is_file = _is_file(args.case)
    profile_files.check_outputs({"--svg": args.svg}, [args.case] * is_file)
    result = _of_file(args) if is_file else _of_call(args)
    if args.svg:
        tree = call_tree(Profile({}), result.profile)
        picture = flamegraph(tree, unit_words(result), result.label, None, args.sort)
        write_text(args.svg, picture)
    flags.show(args.format, breakdown_report(result, args.sort, args.top), result.to_json())
    return Exit.OK


def _is_file(name: str | None) -> bool:
    if name is None:
        return False
    if ID_PATTERN.fullmatch(name) and CaseId.parse(name).device in DEVICES:
        return os.path.isfile(name)
    if name != STDIN and not os.path.lexists(name):
        raise InputError(
            f"{code(name)} is neither a file nor a case id such as `add/subclass/cpu`. See "
            "`dispatchbench list --all`, or give code with `--stmt`."
        )
    return True


def _of_call(args: Namespace) -> Breakdown:
    with sampled_call.prepared(args) as (worker, side, case):
        seconds = _NATIVE_SECONDS if args.native else _SECONDS
        samples, timing = sampled_call.sample(worker, side, case, args, seconds)
        functions, _ = worker.ask(requests.trace_calls(case.id))
    if not (typed := _typed_code(timing)):
        # The loop's lines are then our own, so they become one line that shows the whole call.
        samples = samples.renamed(lambda f: f"{LOOP} ({FILE}:1)" if is_loop(f) else f)
        typed = {FILE: " ".join(case.expression.split())}
    roots = {package: str(folder) for package, folder in side.launcher.pinned.items()}
    sources = Sources((functions, functions), (roots, roots), typed)
    named = samples.renamed(partial(stable_name, lines=True))
    reading = Reading(case.id, named, named.total, notices=tuple(sampled_call.notices(side, case)))
    return breakdown(side.provenance.label(case.id), reading, timing.raw_ns, sources)


def _of_file(args: Namespace) -> Breakdown:
    _add_recording(recording_flags := ArgumentParser())
    if any(vars(args)[name] for name in vars(recording_flags.parse_args([]))):
        raise InputError(
            f"{code(args.case)} is already recorded, so it takes only `--sort`, `--top`, `--svg` "
            "and `--format`."
        )
    path = Path(args.case)
    reading = profile_files.read_file(args.case, exact=False, lines=True, follows_moves=False)
    timing, per_call = recording.load(path), recording.unit_of(path) is not None
    # The report may be pasted in public, so it does not show the file's folder.
    label = "standard input" if args.case == STDIN else path.name
    # The code may have been edited since the recording, so only what the timing holds is quoted.
    sources = Sources(([], []), typed=_typed_code(timing))
    return breakdown(label, reading, timing.raw_ns if timing else None, sources, per_call)


def _typed_code(timing: recording.Timing | None) -> dict[str, str]:
    if timing is None or not timing.provenance.statements:
        return {}
    return typed_code(statement_of(timing.case, timing.provenance.statements))
