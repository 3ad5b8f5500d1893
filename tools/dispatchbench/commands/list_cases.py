"""List each case's id and the expression that it measures.

Example: dispatchbench list --all -b subclass
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ..base.errors import Exit
from ..render.blocks import Name, Table
from ..targets.side import CaseInfo
from . import flags, target_flags

_INTERNAL = ("faster_side", "is_in_program", "renewal_ns", "program", "faint")


def add_arguments(parser: ArgumentParser) -> None:
    target_flags.add_choice(parser)
    target_flags.add_statements(parser)
    target_flags.add_sources(parser)
    target_flags.add_target(parser)
    flags.add_format(parser)


def execute(args: Namespace) -> Exit:
    choice = target_flags.choice(args)
    side = target_flags.open_side(*target_flags.open_target(args), choice)
    cases = [side.cases[case_id] for case_id in choice.among(side.cases)]
    rows = [(Name(c.id), Name(c.expression), _remark(c)) for c in cases]
    table = Table(("case", "call", ""), "<<<", rows, header_in_text=False)
    fields = [{k: v for k, v in asdict(case).items() if k not in _INTERNAL} for case in cases]
    flags.show(args.format, [table], {"warnings": [], "cases": fields})
    return Exit.OK


def _remark(case: CaseInfo) -> str:
    if case.skip_reason:
        return f"skipped: {case.skip_reason}"
    return "waits for the GPU" * case.synchronizes
