"""Show how dispatch cost changed over commits, from asv's stored results.

Results for WORKTREE are left out. A case that -b selects brings the cases it is compared with.

Examples:
  dispatchbench history -o history.html
  dispatchbench history box1/results box2/results --range v2.12.0..main -b subclass -o page.html
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..base.errors import Exit, InputError
from ..base.storage import check_writable, write_text
from ..base.text import code
from ..changes.selection import compile_filter
from ..render.progress import progress
from ..targets import asv_config
from . import flags, target_flags

_EXPORT = "pytorch-v3"


def add_arguments(parser: ArgumentParser) -> None:
    results = "one or more of asv's results directories (default: as configured)"
    parser.add_argument("results", type=Path, nargs="*", metavar="RESULTS_DIR", help=results)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.html", help="write HTML charts")
    commits = "show only the first-parent commits after A up to B, or a branch's whole history"
    parser.add_argument("--range", metavar="A..B", help=commits)
    base = "measure speedups against this commit (default: the oldest with an eager result)"
    parser.add_argument("--base", metavar="COMMIT", help=base)
    flags.add_machine(parser, default="show each machine separately")
    flags.add_device(parser)
    flags.add_filter(parser)
    export = "write the results to FILE in the format of PyTorch's benchmark database"
    parser.add_argument("--export", nargs=2, metavar=(_EXPORT, "FILE"), help=export)
    target_flags.add_repo(parser, fallback="the current one, else the one last measured")
    flags.add_config(parser)
    flags.add_format(parser)


def execute(args: Namespace) -> Exit:
    # Importing asv takes a quarter of a second, so only this command does it.
    from ..history.build import HOW_TO_MEASURE, Filters, build
    from ..history.page import page
    from ..history.pytorch_v3 import export
    from ..history.table import history_table

    export_format, exported = args.export or (_EXPORT, None)
    if export_format != _EXPORT:
        raise InputError(f"`--export` supports only `{_EXPORT}`, not {code(export_format)}.")
    for pattern in args.bench or ():
        compile_filter(pattern)
    outputs = [(Path(to), render) for to, render in ((args.output, page), (exported, export)) if to]
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise InputError("`-o` and `--export` name the same file.")
    if not args.results and not args.config and not asv_config.nearest():
        raise InputError(
            "There is no `asv.conf.json`. Name a results directory, or pass `--config FILE`. "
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
