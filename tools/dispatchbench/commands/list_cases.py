"""List the cases, one id at the start of each line.

Example: dispatchbench list --all -b subclass
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ..errors import Exit
from ..render.document import Name, Table
from . import shared, sides


def add_arguments(parser: ArgumentParser) -> None:
    sides.add_choice(parser)
    sides.add_target(parser)
    shared.add_format(parser)


def execute(args: Namespace) -> Exit:
    choice, side = sides.choice(args), sides.open_side(args)
    cases = [side.cases[case_id] for case_id in choice.among(side.cases)]
    rows = [
        (
            Name(case.id),
            Name(case.expression),
            f"skipped: {case.skip_reason}" if case.skip_reason else "",
        )
        for case in cases
    ]
    table = Table(("case", "call", ""), "<<<", rows, header_in_text=False)
    shared.show(args.format, [table], {"warnings": [], "cases": list(map(asdict, cases))})
    return Exit.OK
