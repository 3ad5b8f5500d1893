"""The built-in cases."""

from ...suite.catalog import combinations
from ..cases.case import by_id
from ..cases.operand_case import on_each_device
from .source import Offer, Settings

CASES = by_id(case for each in combinations() for case in on_each_device(**each._asdict()))


def offer(settings: Settings) -> Offer:
    return Offer(CASES.values)
