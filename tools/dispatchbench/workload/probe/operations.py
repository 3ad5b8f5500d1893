"""Naming operations, and classifying them for the patterns."""

from typing import Any

_PUBLIC_MODULES = {
    "torch._C._nn": "torch.nn.functional",
    "torch.functional": "torch",
    "torch._C._fft": "torch",
    "torch._C._linalg": "torch",
    "torch._C._special": "torch",
}
_METADATA = (
    "shape size dim ndim ndimension numel nelement __len__ stride storage_offset dtype device "
    "layout element_size itemsize requires_grad is_contiguous is_floating_point is_complex "
    "is_cpu is_cuda is_meta is_nested is_quantized is_sparse is_leaf"
)
METADATA = frozenset(f"Tensor.{name}" for name in _METADATA.split())
_COPYING = ("detach", "clone", "__deepcopy__", "_set_grad_enabled")


def operation_name(function: Any) -> str:
    # `torch.overrides.resolve_name` would return an alias, such as `torch.spmm` for `mm`.
    if type(function).__module__ == "torch._ops":
        return str(function)
    name = getattr(function, "__name__", type(function).__name__)
    if name in ("__get__", "__set__", "__delete__"):
        attribute = getattr(function.__self__, "fget", function.__self__)
        return f"Tensor.{getattr(attribute, '__name__', '?')}{'' if name == '__get__' else '='}"
    if getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase.")):
        return f"Tensor.{name}"
    module = getattr(function, "__module__", None)
    return f"{_PUBLIC_MODULES.get(module, module)}.{name}" if module else str(name)


def takes_default_device(function: Any) -> bool:
    from torch.utils._device import _device_constructors

    return function in _device_constructors()


def computes(operation: str) -> bool:
    """Return False for the steps of building a model: creating, filling, copying and inspecting."""
    from torch import Tensor
    from torch.utils._device import _device_constructors

    name = operation.rpartition(".")[2]
    fills = name.endswith("_") and not name.endswith("__")
    makes = any(operation == operation_name(each) for each in _device_constructors())
    is_attribute = operation.startswith("Tensor.") and not callable(getattr(Tensor, name, None))
    return not (fills or makes or is_attribute or operation in METADATA or name in _COPYING)
