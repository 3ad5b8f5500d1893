"""Constructors for PyTorch's and torchao's tensor types, and for objects that some calls need.

Imports happen inside the functions, because they take seconds and may fail for just one case.
"""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import torch


def dtensor(plain: torch.Tensor) -> Any:
    # Another case's entry can collide with this one's, by address, and each call then compares it.
    forget_shardings()
    return distributed().DTensor.from_local(
        plain, mesh(plain.device.type), [distributed().Replicate()], run_check=False
    )


def distributed() -> Any:
    return importlib.import_module("torch.distributed.tensor")


def forget_shardings() -> None:
    propagator = distributed().DTensor._op_dispatcher.sharding_propagator
    propagator.propagate_op_sharding.cache.cache_clear()
    # Newer versions of torch have a second cache, in C++.
    if clear := getattr(torch._C, "_clear_DTensor_sharding_propagator_cache", None):
        clear()


@cache
def mesh(device: str) -> Any:
    """Create a one-rank mesh in a fake process group, which does not communicate."""
    if not torch.distributed.is_initialized():
        fake = importlib.import_module("torch.testing._internal.distributed.fake_pg")
        torch.distributed.init_process_group("fake", rank=0, world_size=1, store=fake.FakeStore())
    return importlib.import_module("torch.distributed.device_mesh").DeviceMesh(device, [0])


def fake(plain: torch.Tensor) -> Any:
    return _fake_mode().from_tensor(plain)


@cache
def _fake_mode() -> Any:
    return importlib.import_module("torch._subclasses.fake_tensor").FakeTensorMode()


def jagged(plain: torch.Tensor) -> Any:
    return torch.nested.nested_tensor_from_jagged(plain, _offsets(len(plain), plain.device))


@cache
def _offsets(length: int, device: torch.device) -> torch.Tensor:
    # Two jagged tensors have the same shape only if they share the same offsets object.
    return torch.tensor([0, length // 2, length], device=device)


def masked(plain: torch.Tensor) -> Any:
    return torch.masked.masked_tensor(plain, torch.ones_like(plain, dtype=torch.bool))


def quantized(weight: torch.Tensor) -> Any:
    """Return the weight of a Linear layer that torchao has quantized to 8 bits."""
    quantization = importlib.import_module("torchao.quantization")
    layer = linear_layer(weight)
    # By default, torchao also changes inductor's settings and the precision of every matmul.
    quantization.quantize_(layer, quantization.Int8WeightOnlyConfig(set_inductor_config=False))
    # torchao silently skips a layer that it cannot handle.
    if torch.int8 not in _stored_types(layer.weight):
        raise TypeError(f"torchao left the weight unquantized, as a {type(layer.weight).__name__}")
    return layer.weight


def _stored_types(tensor: Any) -> set[torch.dtype]:
    if not hasattr(tensor, "__tensor_flatten__"):
        return {tensor.dtype}
    inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
    return set().union(*map(_stored_types, inner))


def linear_layer(weight: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    return layer


def two_layers(weight: torch.Tensor, wrap: Callable[[torch.Tensor], Any]) -> torch.nn.Module:
    """Return a trainable model whose parameters all have the type of the square ``weight``."""
    first, second = linear_layer(weight), linear_layer(weight)
    for layer in (first, second):
        layer.bias = torch.nn.Parameter(wrap(torch.ones(len(weight), device=weight.device)))
    return torch.nn.Sequential(first, torch.nn.ReLU(), second).requires_grad_()


@cache
def custom_add() -> Callable[..., torch.Tensor]:
    schema = "(Tensor a, Tensor b) -> Tensor"
    define = torch.library.custom_op("dispatchbench::add", mutates_args=(), schema=schema)
    return define(lambda a, b: torch.add(a, b))
