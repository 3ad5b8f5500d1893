"""The summary's parts on the cases that come from the user's tests and benchmarks."""

from collections import defaultdict
from collections.abc import Iterator

from ..base.text import count, some
from ..comparison.model import Comparison
from ..render.blocks import Block, Name, Paragraph, Table
from .cause_rows import shortened

_MOST_REASONS, _MOST_CASES, _MOST_CHARACTERS = 3, 8, 120


def details(comparison: Comparison) -> Iterator[Block]:
    if cases := comparison.head.program_cases:
        yield Paragraph("These cases come from tests or benchmarks. `-b` takes their ids:")
        rows = [
            (Name(each.id), Name(each.origin), Name(shortened(each.statement))) for each in cases
        ]
        yield Table(("id", "origin", "timed statement"), "<<<", rows).cut_to(_MOST_CASES)
    origins = defaultdict(list)
    for each in comparison.head.passed_over:
        origins[shortened(each.reason, _MOST_CHARACTERS)].append(each.origin)
    if origins:
        tests, rest = count(len(comparison.head.passed_over), "test"), len(origins) - _MOST_REASONS
        more = f" The JSON has {count(rest, 'more reason')}." if rest > 0 else ""
        yield Paragraph(f"Passed over: {tests}.{more}")
        reasons = [(some(own, 1), Name(reason)) for reason, own in origins.items()]
        yield Table(("test", "why it gave no case"), "<<", reasons[:_MOST_REASONS])
