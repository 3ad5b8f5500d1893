"""Compare two folded profiles, frame by frame.

Example: dispatchbench diff base.folded head.folded --svg diff.svg
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import notices
from ..errors import Exit, InputError
from ..notices import Notice
from ..profiles import folded
from ..profiles.diff import frame_changes
from ..profiles.matching import stable_name
from ..profiles.tree import call_tree
from ..render.flamegraph import flamegraph
from ..render.frames import frames_table
from ..results import recording
from ..storage import write_text
from . import shared

_UNIT_WORDS = {"samples": "samples", "ns": "ns per call"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("base_file", type=Path, metavar="BASE_FILE")
    parser.add_argument("head_file", type=Path, metavar="HEAD_FILE")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="draw the differential flamegraph")
    parser.add_argument(
        "--top",
        type=shared.positive_int,
        default=15,
        metavar="N",
        help="rows to show (default: 15)",
    )
    for side in ("base", "head"):
        parser.add_argument(
            f"--{side}-ns",
            type=shared.positive_float,
            metavar="NS",
            help=f"the {side}'s unprofiled time per call (known if the file is from `record`)",
        )
    shared.add_format(parser)


def execute(args: Namespace) -> Exit:
    files = (args.base_file, args.head_file)
    if args.svg and args.svg.resolve() in [file.resolve() for file in files]:
        raise InputError("`--svg` names one of the two profiles, and would overwrite it.")
    (base, base_notices), (head, head_notices) = map(folded.read, files)
    base, head = base.renamed(stable_name), head.renamed(stable_name)
    times_ns, scale_notices = _times_ns(args)
    unit = "ns" if times_ns else "samples"
    if times_ns:
        base, head = base.scaled_to(times_ns[0]), head.scaled_to(times_ns[1])

    frames = frame_changes(base, head)
    told = base_notices + head_notices + scale_notices
    if args.svg:
        tree, names = call_tree(base, head), map(str, files)
        write_text(args.svg, flamegraph(tree, _UNIT_WORDS[unit], "Differential profile", *names))
    document = {
        "unit": unit,
        "base_total": base.total,
        "head_total": head.total,
        **notices.to_json(told),
        "frames": [frame.to_json() for frame in frames],
    }
    table = frames_table(frames, (base.total, head.total), _UNIT_WORDS[unit], args.top, told)
    shared.show(args.format, table, document)
    return Exit.OK


def _times_ns(args: Namespace) -> tuple[tuple[float, float] | None, list[Notice]]:
    """The time per call that each side's samples stand for, if it is known."""
    if args.base_ns and args.head_ns:
        return (args.base_ns, args.head_ns), []
    if args.base_ns or args.head_ns:
        raise InputError("`--base-ns` and `--head-ns` go together. Give both or neither.")
    base, head = recording.load(args.base_file), recording.load(args.head_file)
    remedy = "Pass `--base-ns` and `--head-ns` from one run that timed both."
    if base and head:
        if corrected := recording.on_one_scale(base, head):
            message = "These are from one process a side, so a few percent of the total is noise."
            return corrected, [Notice("single-process", message, remedy, "note")]
        message = (
            "The two times cannot be corrected for the machine's drift between the recordings."
        )
        return (base.raw_ns, head.raw_ns), [Notice("uncorrected-times", message, remedy)]
    if base or head:
        message = "Only one file has the `.timing` file that `record` writes, so these are counts."
        return None, [Notice("one-timing", message, remedy)]
    return None, []
