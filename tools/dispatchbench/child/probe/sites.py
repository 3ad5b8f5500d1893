"""What the census counts by."""

from typing import NamedTuple


class Handler(NamedTuple):
    hook: str
    name: str
    is_mode: bool
    inherited: bool
    """Its hook is `torch.Tensor`'s own."""


class Site(NamedTuple):
    handler: Handler
    operation: str
    file: str
    line: int
    direct: bool
    """The call did not come from inside torch."""
