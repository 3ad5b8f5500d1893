"""A stand-in for torch that imports at once. See ``tests/stubs.py``."""

import contextlib
import ctypes
import math
import os
import sys
from types import ModuleType, SimpleNamespace

from . import _C, nn, version
from ._C import add
from ._tensor import Tensor, allclose, broadcast_tensors, tensor
from .version import __version__

__all__ = [
    "Tensor",
    "__version__",
    "add",
    "allclose",
    "broadcast_tensors",
    "nn",
    "tensor",
    "version",
]

# Like torch, this loads a library by its place in the package, so a wrong one breaks the import.
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_global_deps.so"))


def ones(size):
    return Tensor([1.0] * (size if isinstance(size, int) else math.prod(size)))


def _never_run(*arguments):
    raise NotImplementedError("the stub has only this function's name")


def __getattr__(name):
    """Let the catalog name any function, in the cases that never run on the stub."""
    if name.startswith("_"):
        raise AttributeError(name)
    return _never_run


def _add_module(name, **members):
    parent, _, child = f"torch.{name}".rpartition(".")
    module = sys.modules[f"torch.{name}"] = ModuleType(f"torch.{name}")
    vars(module).update(members)
    setattr(sys.modules[parent], child, module)


class _Mode:
    __torch_function__ = __torch_dispatch__ = _never_run


device = dtype = str
are_deterministic_algorithms_enabled = is_deterministic_algorithms_warn_only_enabled = bool
_C._set_deterministic_algorithms = lambda on, warn_only: None
_C._disabled_torch_function_impl = _never_run
_C.DisableTorchFunction = _C.DisableTorchFunctionSubclass = contextlib.nullcontext
set_num_threads = set_grad_enabled = set_default_dtype = int
get_default_dtype = is_grad_enabled = bool
default_generator = SimpleNamespace(manual_seed=int)

_add_module("__config__", show=str)
_add_module("autograd", Function=object, _profiler_enabled=bool)
_add_module("autograd.function", once_differentiable=lambda function: function)
_add_module("backends")
_add_module("backends.cuda", is_built=bool)
_add_module("cuda", is_available=bool, is_initialized=bool)
_add_module("distributed", is_available=bool)
_add_module("library", Library=_never_run)
_add_module("overrides", TorchFunctionMode=_Mode, _get_current_function_mode_stack=list)
_add_module("utils")
_add_module("utils._device", DeviceContext=_Mode)
_add_module("utils._pytree")
_add_module(
    "utils._python_dispatch",
    TorchDispatchMode=_Mode,
    _get_current_dispatch_mode_stack=list,
    _disable_current_modes=contextlib.nullcontext,
)
