"""Show dispatch cost over commits, from what `asv run` and `asv continuous` stored.

Examples:
  dispatchbench history -o history.html
  dispatchbench history box1/results box2/results --range v2.12.0..main -b subclass -o page.html
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..asv_results import asv_config
from ..base.errors import Exit, InputError
from ..base.storage import check_writable, write_text
from ..base.text import code
from ..render.progress import progress
from ..targets.selection import DEVICES, compile_filter
from . import flags, target_flags

_EXPORT = "pytorch-v3"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "results",
        type=Path,
        nargs="*",
        metavar="RESULTS_DIR",
        help="default: the one in ./asv.conf.json",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.html", help="write the page")
    parser.add_argument("--range", metavar="A..B", help="as git reads it: a branch, or A..B")
    parser.add_argument("--base", metavar="COMMIT", help="default: the oldest in the range")
    parser.add_argument("--machine", metavar="NAME", help="default: each one, apart")
    parser.add_argument("--device", choices=DEVICES, help="default: each one, apart")
    flags.add_filter(parser)
    parser.add_argument(
        "--export",
        nargs=2,
        metavar=(_EXPORT, "FILE"),
        help="write the records for PyTorch's benchmark database",
    )
    parser.add_argument(
        "--repo",
        type=Path,
        metavar="DIR",
        help="for the commits' order (default: $DISPATCHBENCH_REPO, or the one last measured)",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: the nearest asv.conf.json"
    )
    flags.add_format(parser)


def execute(args: Namespace) -> Exit:
    # Importing asv takes a quarter of a second, which other commands need not pay.
    from ..history.build import HOW_TO_MEASURE, Filters, build
    from ..history.page import page
    from ..history.pytorch_v3 import export
    from ..history.table import history_table

    form, exported = args.export or (_EXPORT, None)
    if form != _EXPORT:
        raise InputError(f"`--export` knows only the form `{_EXPORT}`, and not {code(form)}.")
    for pattern in args.bench or ():
        compile_filter(pattern)
    outputs = [(Path(to), render) for to, render in ((args.output, page), (exported, export)) if to]
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise InputError("`-o` and `--export` name the same file.")
    if not args.results and not args.config and not asv_config.nearest():
        raise InputError(
            "Name a folder of results, or pass `--config FILE`: there is no `asv.conf.json`. "
            + HOW_TO_MEASURE
        )
    for path, _ in outputs:
        check_writable(path)

    history = build(
        args.results or [asv_config.results_dir(args.config)],
        target_flags.resolver(args, configured=False).checkout,
        Filters(args.range, args.base, args.machine, args.device, args.bench or ()),
    )
    for path, render in outputs:
        write_text(path, render(history))
        progress(f"Wrote {code(path)}")
    flags.show(args.format, history_table(history), history.to_json())
    return Exit.OK
