"""The keys that handler calls are counted by."""

from typing import NamedTuple


class Handler(NamedTuple):
    hook: str
    name: str
    is_mode: bool
    inherited: bool
    """Whether the type inherits its hook from `torch.Tensor`."""


class Site(NamedTuple):
    handler: Handler
    operation: str
    file: str
    line: int
    direct: bool
    """Whether the call came from outside torch."""
