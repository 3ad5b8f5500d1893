"""JSON for scripts."""

from collections.abc import Sequence
from typing import Any

from ...base.json_files import dump_json
from ..blocks import Block


def render(blocks: Sequence[Block], data: dict[str, Any]) -> str:
    return dump_json(data)
