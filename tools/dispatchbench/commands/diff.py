"""Compare two profiles frame by frame.

A profile may come from py-spy in any format, torch.profiler, cProfile, callgrind, or any tool that
writes folded stacks or speedscope's JSON. It may be gzipped. Use - for stdin.
With several files on a side, their mean is used. --focus and --hide search the frames' full names,
after frames are matched and scaled.

Examples:
  dispatchbench diff base.folded head.folded --svg diff.svg
  dispatchbench diff --base base-*.folded --head head-*.folded --focus __torch_function__
"""

import gc
import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..base.errors import Exit, InputError
from ..base.notices import Notice
from ..base.storage import write_text
from ..base.text import shared_start
from ..changes.selection import compile_filter
from ..profiles.alignment import aligned_readings
from ..profiles.causes import without_loop
from ..profiles.difference import MEASURES, Difference, Scale, difference, normalized
from ..profiles.flamegraph import flamegraph
from ..profiles.model import Reading
from ..profiles.parallel import read_each
from ..profiles.readers import folded
from ..profiles.reading import STDIN
from ..profiles.table import frames_report, unit_words
from ..profiles.tree import call_tree
from ..store import recording
from . import flags
from .profile_files import check_outputs, read_file

_SIDES = ("base", "head")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("base_file", nargs="?", metavar="BASE_FILE", help="profile before a change")
    parser.add_argument("head_file", nargs="?", metavar="HEAD_FILE", help="profile after a change")
    scale = parser.add_argument_group(
        "scale (default: ns for files that dispatchbench saved, else the files' own unit)"
    )
    for side in _SIDES:
        files = f"profiles of the {side}; give several to estimate the noise between runs"
        parser.add_argument(
            f"--{side}", action="extend", nargs="+", default=[], metavar="FILE", help=files
        )
        time = f"scale the {side} to this time per call, as measured without the profiler"
        scale.add_argument(f"--{side}-ns", type=flags.positive_float, metavar="NS", help=time)
    normalize = "scale the base to the head's total, to compare shares rather than times"
    scale.add_argument("--normalize", action="store_true", help=normalize)

    frames = parser.add_argument_group("frames")
    frames.add_argument("--lines", action="store_true", help="keep line numbers in frame names")
    frames.add_argument(
        "--exact",
        action="store_true",
        help="do not match frames whose line numbers, paths or addresses differ",
    )
    focus = "keep only the stacks that contain a matching frame; can be repeated"
    frames.add_argument("--focus", **flags.REGEXES, default=[], help=focus)
    hide = "remove matching frames, and give their self time to their callers; can be repeated"
    frames.add_argument("--hide", **flags.REGEXES, default=[], help=hide)

    output = parser.add_argument_group("output")
    sort = "rank and color frames by their own change, or include their callees (default: self)"
    output.add_argument("--sort", choices=MEASURES, default="self", help=sort)
    top = "number of frames to list (default: %(default)s)"
    output.add_argument("--top", **flags.COUNT, default=15, help=top)
    output.add_argument("--svg", **flags.FILE, help="write a differential flamegraph")
    two_columns = "write STACK BASE HEAD lines for flamegraph.pl or inferno"
    output.add_argument("--folded", **flags.FILE, help=two_columns)
    flags.add_format(parser)


def execute(args: Namespace) -> Exit:
    # Profiles have no reference cycles, and the collector's search for them takes 1/6 of the time.
    gc.disable()
    try:
        return _diff(args)
    finally:
        gc.enable()


def _diff(args: Namespace) -> Exit:
    base_files, head_files = _files(args)
    focus, hide = (list(map(compile_filter, patterns)) for patterns in (args.focus, args.hide))
    if bool(args.base_ns) != bool(args.head_ns):
        raise InputError("Give both `--base-ns` and `--head-ns`, or neither.")
    if args.base_ns and not all(1e-9 <= ns <= 1e18 for ns in (args.base_ns, args.head_ns)):
        raise InputError("`--base-ns` and `--head-ns` must lie between 1e-9 and 1e18.")
    if args.base_ns and args.normalize:
        raise InputError("`--normalize` and `--base-ns` both set the scale. Give only one.")
    check_outputs({"--svg": args.svg, "--folded": args.folded}, [*base_files, *head_files])

    readings, notices = _read(args, [*base_files, *head_files])
    base, head = readings[: len(base_files)], readings[len(base_files) :]
    scale, scale_notices = _scale(args, base, head)
    result = difference(base, head, scale, focus, hide)
    result = replace(result, notices=[*notices, *scale_notices, *result.notices])

    if args.svg:
        write_text(args.svg, _flamegraph(result, base_files, head_files, args))
    if args.folded:
        write_text(args.folded, folded.two_columns(result.base, result.head))
    # The data has every frame, which takes long to convert, and these two formats do not use it.
    data = {} if args.format in ("text", "markdown") else result.to_json()
    flags.show(args.format, frames_report(result, args.sort, args.top), data)
    return Exit.OK


def _files(args: Namespace) -> tuple[list[str], list[str]]:
    base = [args.base_file] * (args.base_file is not None) + args.base
    head = [args.head_file] * (args.head_file is not None) + args.head
    if not base or not head or (args.base and args.base_file and not args.head_file):
        raise InputError("Give BASE_FILE and HEAD_FILE, or use `--base` and `--head`.")
    if [*base, *head].count(STDIN) > 1:
        raise InputError("Only one of the files can be `-` (standard input).")
    for side, files in zip(_SIDES, (base, head), strict=True):
        if len(set(map(os.path.realpath, files))) < len(files):
            raise InputError(f"A {side} file is given twice, which would understate the noise.")
    return base, head


def _read(args: Namespace, files: list[str]) -> tuple[list[Reading], list[Notice]]:
    readings = read_each(files, partial(read_file, exact=args.exact, lines=args.lines))
    notices = list(dict.fromkeys(notice for reading in readings for notice in reading.notices))
    if args.exact:
        return readings, notices
    readings, matched = aligned_readings(readings)
    return readings, notices + matched


def _scale(args: Namespace, base: list[Reading], head: list[Reading]) -> tuple[Scale, list[Notice]]:
    if args.normalize:
        return normalized(base, head), []
    if args.base_ns:
        return Scale("ns", ([args.base_ns] * len(base), [args.head_ns] * len(head))), []
    times_ns, notices = recording.times_ns([Path(reading.source) for reading in (*base, *head)])
    if times_ns is None:
        return Scale("samples"), notices
    return Scale("ns", (times_ns[: len(base)], times_ns[len(base) :])), notices


def _flamegraph(result: Difference, base: list[str], head: list[str], args: Namespace) -> str:
    # The picture may be pasted in public, so it shows no more of a path than tells the sides apart.
    first = [Path(files[0]).parts for files in (base, head)]
    shown = 1 + len(shared_start(first[0][::-1], first[1][::-1])) * (first[0] != first[1])
    base_name, head_name = (
        f"{Path(*parts[-shown:])}" + f" and {len(files) - 1} more" * (len(files) > 1)
        for parts, files in zip(first, (base, head), strict=True)
    )
    filters = [f"focus {p}" for p in args.focus] + [f"hiding {p}" for p in args.hide]
    title = ", ".join([f"{head_name} compared with {base_name}", *filters])
    tree = call_tree(without_loop(result.base), without_loop(result.head))
    return flamegraph(tree, unit_words(result), title, (base_name, head_name), args.sort)
