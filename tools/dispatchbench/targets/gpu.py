"""How many processes a side's GPU can hold, and what follows for pairs."""

from collections.abc import Iterable, Sequence

from ..base.case_id import on_cuda
from ..base.notices import Notice
from .provenance import Provenance


def has_room_for(side: Provenance, processes: int) -> bool:
    """One process is always tried, so that CUDA itself reports a lack of memory."""
    return side.gpu_contexts is None or processes <= max(side.gpu_contexts, 1)


def why_no_pair(sides: Sequence[Provenance], case_id: str) -> str | None:
    """Return the reason if the case's two sides cannot use the GPU at the same time."""
    if not on_cuda([case_id]) or all(has_room_for(side, 2) for side in sides):
        return None
    if any(side.gpu_exclusive for side in sides):
        return "the GPU is in exclusive-process mode"
    return "the GPU has too little free memory for two processes"


def no_pair_notices(sides: Sequence[Provenance], case_ids: Iterable[str]) -> list[Notice]:
    reason = next(filter(None, (why_no_pair(sides, case_id) for case_id in case_ids)), None)
    message = f"The CUDA cases were skipped, because both sides must run at once and {reason}."
    remedy = (
        "Choose another GPU with `CUDA_VISIBLE_DEVICES`. Or measure one side at a time with "
        "`asv run`, and compare them with `dispatchbench report`, which finds only large changes."
    )
    return [Notice("gpu-holds-one-process", message, remedy)] if reason else []
