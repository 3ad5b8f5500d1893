"""The devices that this machine can run cases on. Any function here may initialize CUDA."""

import os
import subprocess
from collections.abc import Callable
from typing import Any

import torch

DEVICES = ("cpu", "cuda")
_DRIVER_QUERY = ("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
_DRIVER_QUERY_S = 20


def why_absent(device: str) -> str | None:
    if device != "cuda" or torch.cuda.is_available():
        return None
    if not torch.backends.cuda.is_built():
        return "this torch was built without CUDA"
    return "torch finds no CUDA device"


def synchronizer(device: str) -> Callable[[], None] | None:
    return torch.cuda.synchronize if device == "cuda" else None


def describe() -> dict[str, Any]:
    """Describe the GPU that the CUDA cases run on, and the settings that affect their times."""
    present = why_absent("cuda") is None
    return {
        "gpu": torch.cuda.get_device_name() if present else None,
        "gpu_driver": _driver() if present else None,
        "cuda_launch_blocking": os.environ.get("CUDA_LAUNCH_BLOCKING", "").strip() not in ("", "0"),
    }


def _driver() -> str | None:
    """Ask nvidia-smi, because torch knows only the CUDA version that it was built for."""
    try:
        lines = subprocess.check_output(_DRIVER_QUERY, text=True, timeout=_DRIVER_QUERY_S).split()
    except (OSError, subprocess.SubprocessError):
        return None
    return lines[0] if lines else None
