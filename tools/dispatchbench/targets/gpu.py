"""What a side's GPU allows, and the warnings about times that were taken on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..base.case_id import CaseId
from ..base.notices import Notice
from ..base.text import some

if TYPE_CHECKING:
    from .provenance import Provenance


def on_cuda(case_ids: Iterable[str]) -> list[str]:
    return [case_id for case_id in case_ids if CaseId.parse(case_id).device == "cuda"]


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


def notices(sides: Sequence[Provenance], case_ids: Iterable[str]) -> list[Notice]:
    found, cases = [], on_cuda(case_ids)
    if cases and any(side.cuda_launch_blocking for side in sides):
        message = (
            "`CUDA_LAUNCH_BLOCKING` is set, so each CUDA call waits for its kernel. The times then "
            "include GPU work, which hides changes in dispatch overhead."
        )
        found.append(Notice("cuda-launch-blocking", message, "Unset it, and measure again."))
    gpus = [f"{side.gpu}, driver {side.gpu_driver}" for side in sides if side.gpu]
    if cases and len(set(gpus)) > 1:
        message = f"The sides ran on different GPUs or drivers: {some(gpus)}."
        found.append(Notice("different-gpus", message, "Measure both again, in one run."))
    if waiting := [case for case in cases if any(case in side.waits_for_gpu for side in sides)]:
        message = (
            f"Every call of {some(waiting)} waits for the GPU, so its time includes that trip."
        )
        remedy = "The same case on the CPU shows the dispatch cost alone."
        found.append(Notice("waits-for-gpu", message, remedy))
    return found
