"""Measure each case's cost per call, and its overhead over a plain Tensor.

A time is the mean of the middle half of the blocks. A slow statement gets fewer and shorter blocks
by default. A timed block that is too short to be unbiased is lengthened, with a note.
Given two or more statements, compare each with the first.

Examples:
  dispatchbench run --setup 'x = torch.ones(2)' --stmt 'x.shape[0]' --stmt 'x.size(0)'
  dispatchbench run -b '^add/' -n 1000 -m 100
  dispatchbench run --instrument instructions
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace
from pathlib import Path

from ..base import notices
from ..base.errors import Exit, InputError
from ..base.json_files import dump_json
from ..base.notices import Notice
from ..base.storage import new_run_dir, write_text
from ..base.text import code
from ..comparison import spellings
from ..comparison.metrics.cost import Cost
from ..comparison.metrics.registry import cost_for
from ..comparison.options import Options
from ..comparison.overhead import overhead
from ..instruments.callgrind import valgrind as counting
from ..instruments.timing.sweep import DEFAULT_SIZE, QUICK_SIZE
from ..render.progress import progress, watching
from ..report import spellings_table
from ..report.overhead_table import build_line, overhead_table
from ..store import saved_run
from ..targets import gpu
from ..targets.provenance import side_notices
from ..targets.side import CaseInfo, Side
from ..verdicts import sweeps
from . import flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    calls, blocks = DEFAULT_SIZE
    nreps = f"calls per measured block (default: {calls}, or {counting.CALLS} for instructions)"
    parser.add_argument("-n", "--nreps", **flags.COUNT, help=nreps)
    nrepreps = f"blocks per case (default: {blocks}, or {counting.BLOCKS[1]} for instructions)"
    parser.add_argument("-m", "--nrepreps", type=flags.positive_int, metavar="M", help=nrepreps)
    quick = f"a short run, with smaller defaults (for times, -n {QUICK_SIZE[0]} -m {QUICK_SIZE[1]})"
    parser.add_argument("--quick", action="store_true", help=quick)
    flags.add_out(parser, default="do not save")
    flags.add_instrument(parser)
    target_flags.add_choice(parser)
    target_flags.add_statements(parser)
    target_flags.add_sources(parser)
    target_flags.add_target(parser)
    flags.add_format(parser)


def execute(args: Namespace) -> Exit:
    cost = cost_for(Options(args.instrument, quick=args.quick))
    has_spellings = len(args.stmt or ()) > 1
    if has_spellings and (args.nreps or args.nrepreps or args.bench or args.all or args.sources):
        raise InputError(
            "`-n`, `-m`, `-b`, `--all` and `--from` do not apply when statements are compared."
        )
    choice = target_flags.choice(args)
    side = target_flags.open_side(*target_flags.open_target(args), choice)
    chosen = [side.cases[case_id] for case_id in choice.among(side.cases)]
    chosen = [replace(c, skip_reason=cost.why_unfit(c) or c.skip_reason) for c in chosen]
    out = new_run_dir(args.out) if args.out else None
    run_notices = side_notices(side.provenance, [case.id for case in chosen])
    run_notices += side.drift_notices(case.id for case in chosen).values()
    if has_spellings:
        return _compare_spellings(args, cost, side, chosen, run_notices, out)

    # Overhead is relative to the plain Tensor, so measure that even if the filter omits it.
    wanted = {i for case in chosen if not case.skip_reason for i in (case.id, case.plain_id)}
    ids = [case_id for case_id in side.cases if case_id in wanted]
    run = cost.measure_one(side, ids, args.nreps, args.nrepreps)
    rows = [overhead(case, run.per_call, run.failures, run.estimate) for case in chosen]

    if run.calls != run.requested_calls:
        message = f"Blocks were raised to {run.calls} calls, because shorter ones bias the times."
        run_notices.append(Notice("short-blocks", message, "The times are still per call.", "note"))
    unit = cost.unit
    swept = sweeps.on_one_side({row.id: row.cost for row in rows if row.cost is not None})
    document = {
        **notices.to_json(run_notices),
        "target": asdict(side.provenance),
        "unit": unit,
        "nreps": run.requested_calls,
        "calls_per_block": run.calls,
        "nrepreps": run.blocks,
        "cases": [row.to_json(unit) for row in rows],
        "sweeps": list(map(asdict, swept)),
    }
    texts = {case.id: case.expression for case in chosen if case.call_ns}
    shown = [replace(row, id=texts.get(row.id, row.id)) for row in rows]
    table = overhead_table(side.provenance, shown, run.calls, run.blocks, run_notices, unit, swept)
    flags.show(args.format, table, document)
    if out:
        write_text(out / "run.json", dump_json({**document, f"samples_{unit}": run.per_call}))
        progress(f"Saved in {out}")
    if not ids:
        raise InputError("Nothing was measured, because every chosen case was skipped.")
    return Exit.CASE_FAILED if any(row.status == "failed" for row in rows) else Exit.OK


def _compare_spellings(
    args: Namespace,
    cost: Cost,
    side: Side,
    chosen: list[CaseInfo],
    run_notices: list[Notice],
    out: Path | None,
) -> Exit:
    for case in chosen:
        if reason := case.skip_reason or gpu.why_no_pair([side.provenance], case.id):
            raise InputError(f"Cannot measure {code(case.expression)}: {reason}.")
    ids = list(side.statements)
    with watching("Comparing each statement with the first") as watch:
        measured = spellings.measure(side, ids, cost, watch)
    run_notices, first = [*run_notices, *measured.notices], side.cases[ids[0]].expression
    document = {
        **notices.to_json(run_notices),
        "target": asdict(side.provenance),
        "unit": cost.unit,
        "baseline": first,
        "cases": spellings_table.to_json(measured),
    }
    table = spellings_table.blocks(first, measured)
    flags.show(args.format, [build_line(side.provenance), *run_notices, *table], document)
    if out:
        write_text(out / "run.json", dump_json(document))
        saved_run.save_samples(out, measured)
        progress(f"Saved in {out}")
    if measured.partial:
        return Exit.INTERRUPTED
    return Exit.CASE_FAILED if measured.having("failed") else Exit.OK
