"""Recording outlines (shape, dtype and so on) of a call's operands, and building similar ones.

No tensor is kept, so the workload's tensors are freed as usual, and a replay cannot change them.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

# With larger operands than this, the cost of dispatch is lost in the kernel's noise.
_MAX_BYTES = 2**21
_PLAIN = (type(None), bool, int, float, complex, str, type(...))
_TORCH_VALUES = ("dtype", "device", "layout", "memory_format", "Size")


@dataclass(frozen=True)
class _Outline:
    shape: tuple[int, ...] = ()
    dtype: Any = None
    device: Any = "cpu"
    requires_grad: bool = False
    is_leaf: bool = True
    is_owners: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)


def _same(leaf: Any, *others: Any) -> Any:
    return leaf


def _is_plain(value: object) -> bool:
    kind = type(value)
    return kind in _PLAIN or (kind.__module__ == "torch" and kind.__name__ in _TORCH_VALUES)


class Outliner:
    """Outlines one call. pytree's cost depends only on the tree's shape, so any leaf will do."""

    def __init__(self, owner: Any, for_pytree: bool = False) -> None:
        self._torch, self._owner, self.for_pytree = sys.modules["torch"], owner, for_pytree
        self._bytes = 0
        self.is_complete = True
        """Whether the outlines hold all the state of the operands that have the owner's type."""

    def of(self, operands: Sequence[Any]) -> tuple[Any, Any] | None:
        try:
            with self._torch._C.DisableTorchFunction():
                return self._outline(tuple(operands[0])), self._outline(operands[1])
        except Exception:
            # Any tensor may raise when asked for its shape, and the workload must not notice.
            return None

    def _outline(self, value: Any) -> Any:
        kind = type(value)
        if _is_plain(value):
            return value
        if kind in (tuple, list):
            return kind(map(self._outline, value))
        if kind is dict:
            return {key: self._outline(each) for key, each in value.items()}
        if kind is slice and all(type(v) in _PLAIN for v in (value.start, value.stop, value.step)):
            return value
        if issubclass(kind, self._torch.Tensor):
            return _Outline() if self.for_pytree else self._tensor(value)
        if not self.for_pytree:
            raise TypeError("the operand cannot be rebuilt")
        if isinstance(value, type):
            return self._torch.Tensor
        return _same if callable(value) else value if "Spec" in kind.__name__ else None

    def _tensor(self, tensor: Any) -> _Outline:
        self._bytes += tensor.numel() * tensor.element_size()
        if self._bytes > _MAX_BYTES or tensor.layout != self._torch.strided:
            raise ValueError("the tensor is too large or is not strided")
        shape, is_owners = tuple(map(int, tensor.shape)), type(tensor) is self._owner
        state = self._attributes(tensor) if is_owners else {}
        autograd = tensor.requires_grad, tensor.is_leaf
        return _Outline(shape, tensor.dtype, tensor.device, *autograd, is_owners, state)

    def _attributes(self, tensor: Any) -> dict[str, Any]:
        kind = type(tensor)
        plain = {name: value for name, value in vars(tensor).items() if _is_plain(value)}
        is_wrapper = kind.__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__
        has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
        if is_wrapper or has_slots or len(plain) < len(vars(tensor)):
            self.is_complete = False
        return plain


def substitute_operands() -> tuple[Any, Any]:
    return (_Outline((2,), is_owners=True), _Outline((2,), is_owners=True)), {}


def build(outline: Any, kind: type | None) -> Any:
    """Build operands from an outline. Tensors that had the handler's type get the type ``kind``."""
    if type(outline) in (tuple, list):
        return type(outline)(build(each, kind) for each in outline)
    if type(outline) is dict:
        return {key: build(each, kind) for key, each in outline.items()}
    if not isinstance(outline, _Outline):
        return outline
    torch = sys.modules["torch"]
    # 0 is a valid index, and 0.5 is a valid probability, divisor or argument of a logarithm.
    value = 0.5 if outline.dtype is None or outline.dtype.is_floating_point else 0
    tensor = torch.full(outline.shape, value, dtype=outline.dtype, device=outline.device)
    wanted = kind if kind and outline.is_owners else torch.Tensor
    if outline.is_leaf:
        tensor = torch.Tensor._make_subclass(wanted, tensor, outline.requires_grad)
    else:
        tensor = tensor.requires_grad_().clone().as_subclass(wanted)
    if kind and outline.attributes:
        vars(tensor).update(outline.attributes)
    return tensor
