"""The devices that this machine can run cases on. Any function here may initialize CUDA."""

import contextlib
import csv
import os
import subprocess
import warnings
from collections.abc import Callable, Iterator

import torch

from ..replies import Gpu

DEVICES = ("cpu", "cuda")
_COLUMNS = ("uuid", "driver_version", "compute_mode", "memory.free")
_QUERY = ("nvidia-smi", f"--query-gpu={','.join(_COLUMNS)}", "--format=csv,noheader,nounits")
_QUERY_S = 20
# This is an allowance for a context with cuBLAS loaded, and was not measured.
_CONTEXT_MIB = 1024
_WAIT_WARNING = "called a synchronizing CUDA operation"


def why_absent(device: str) -> str | None:
    if device != "cuda" or torch.cuda.is_available():
        return None
    if not torch.backends.cuda.is_built():
        return "this torch was built without CUDA"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"torch finds no CUDA device with CUDA_VISIBLE_DEVICES={visible!r}"
    return "torch finds no CUDA device"


def synchronizer(device: str) -> Callable[[], None] | None:
    return torch.cuda.synchronize if device == "cuda" else None


@contextlib.contextmanager
def noting_waits() -> Iterator[list[str]]:
    """Afterward, the list has an item for each time that torch made the host wait for the GPU."""
    waits: list[str] = []
    previous = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode(previous)
    waits += (str(each.message) for each in caught if _WAIT_WARNING in str(each.message))


def describe() -> Gpu:
    """Describe the GPU that the CUDA cases run on, and the settings that affect their times.

    This creates no context, so both sides can ask at once on a GPU that allows only one.
    """
    blocking = os.environ.get("CUDA_LAUNCH_BLOCKING", "").strip() not in ("", "0")
    if why_absent("cuda"):
        return Gpu(blocking)
    # torch numbers only the visible devices, and nvidia-smi all of them, so they match by UUID.
    gpu, rows = torch.cuda.get_device_properties(0), _query()
    own = next((row for row in rows if row["uuid"].endswith(str(gpu.uuid))), {})
    free_mib, exclusive = own.get("memory.free", ""), own.get("compute_mode") == "Exclusive_Process"
    fitting = int(free_mib) // _CONTEXT_MIB if free_mib.isdigit() else None
    driver = rows[0]["driver_version"] if rows else None
    return Gpu(blocking, gpu.name, driver, exclusive, 1 if exclusive else fitting)


def _query() -> list[dict[str, str]]:
    """Ask nvidia-smi, because torch knows neither the driver nor the compute mode."""
    try:
        lines = subprocess.check_output(_QUERY, text=True, timeout=_QUERY_S).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    return list(csv.DictReader(lines, _COLUMNS, restval="", skipinitialspace=True))
