"""Small programs that use torch as its users do. They decide which functions count as hot.

None of them uses the catalog, so that they can show what it misses. Each function here makes its
objects and returns one step. A function of torch is hot if a step still calls it after a warm-up.
"""

from __future__ import annotations

import copy
import importlib
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

Step = Callable[[], object]
WORKLOADS: list[Callable[[], Step]] = []


def _workload(make: Callable[[], Step]) -> Callable[[], Step]:
    WORKLOADS.append(make)
    return make


class _Tagged(torch.Tensor):
    def new_empty(self, *arguments: Any, **options: Any) -> Any:
        return super().new_empty(*arguments, **options).as_subclass(_Tagged)


def _mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 8))


def _training(model: Callable[[Any], Any], parameters: Any, batch: Any) -> Step:
    parameters = list(parameters)
    optimizer = torch.optim.AdamW(parameters, foreach=True)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).sum().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()

    return step


@_workload
def transformer_on_a_subclass() -> Step:
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return _training(model, model.parameters(), torch.ones(2, 4, 8).as_subclass(_Tagged))


@_workload
def mixed_precision_with_checkpoints() -> Step:
    model = _mlp()

    def forward(batch: torch.Tensor) -> Any:
        with torch.autocast("cpu"):
            return checkpoint(model, batch, use_reentrant=False).float()

    return _training(forward, model.parameters(), torch.ones(2, 8))


@_workload
def serving() -> Step:
    model, batch = _mlp(), torch.ones(3, 8).as_subclass(_Tagged)

    @torch.inference_mode()
    def step() -> object:
        with torch.device("cpu"):
            scores = model(batch / batch.norm())
            ranks = torch.arange(1, len(scores) + 1)
        rows = [
            (1 / rank, 2**rank, rank // 2, 1 - row) for rank, row in zip(ranks, scores, strict=True)
        ]
        return rows, 2 in ranks, f"{ranks.max():d}", scores.split(2), scores.unflatten(1, (2, 4))

    return step


@_workload
def loading_data() -> Step:
    samples = [{"image": torch.ones(4).as_subclass(_Tagged), "label": n} for n in range(4)]
    collate = importlib.import_module("torch.utils.data").default_collate
    numpy = importlib.import_module("numpy")

    def step() -> object:
        batch = pickle.loads(pickle.dumps(collate(copy.deepcopy(samples))))
        return numpy.asarray(pytree.tree_map(lambda leaf: leaf.float(), batch)["label"])

    return step


@_workload
def custom_gradients() -> Step:
    class Round(torch.autograd.Function):
        @staticmethod
        def forward(x: torch.Tensor) -> Any:
            return x.round(), x > 0

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.save_for_backward(output[1])
            ctx.mark_non_differentiable(output[1])
            ctx.set_materialize_grads(False)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx: Any, gradient: torch.Tensor, _: object) -> Any:
            return gradient * ctx.saved_tensors[0]

    model = _mlp()

    def forward(batch: torch.Tensor) -> Any:
        hidden = model(batch)
        hidden.register_hook(lambda gradient: gradient.clamp(-1, 1))
        return Round.apply(hidden)[0]  # type: ignore[no-untyped-call]

    return _training(forward, model.parameters(), torch.ones(2, 8))


@_workload
def custom_kernels() -> Step:
    @torch.library.custom_op("workload::fuse", mutates_args=())
    def fuse(parts: list[torch.Tensor], scale: float = 1.0) -> torch.Tensor:
        return torch.stack(parts).sum(0) * scale

    @torch.library.custom_op("workload::store", mutates_args={"cache"})
    def store(cache: torch.Tensor, value: torch.Tensor) -> None:
        cache.copy_(value)

    fuse.register_autograd(lambda ctx, gradient: ([gradient, gradient], None))
    model, cache = _mlp(), torch.zeros(2, 8)

    def forward(batch: torch.Tensor) -> Any:
        hidden = fuse([model(batch), batch], 2.0)
        torch.ops.workload.store(cache, hidden.detach())
        return hidden

    return _training(forward, model.parameters(), torch.ones(2, 8))


@_workload
def logging_operations() -> Step:
    class Log(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            shapes = [
                leaf.shape for leaf in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(leaf)
            ]
            seen[func] = str(func), func.overloadpacket, shapes
            return func(*args, **(kwargs or {}))

    seen: dict[object, object] = {}
    model, batch = _mlp(), torch.ones(2, 8)

    def step() -> None:
        with Log():  # type: ignore[no-untyped-call]
            model(batch).sum().backward()

    return step


@_workload
def wrapper_subclass() -> Step:
    two = importlib.import_module("torch.testing._internal.two_tensor").TwoTensor
    model, batch = _mlp(), two(torch.ones(2, 8), torch.zeros(2, 8))
    return lambda: model(batch).view(-1).add_(1).sum().backward()


@_workload
def tensor_parallel() -> Step:
    distributed = importlib.import_module("torch.distributed.tensor")
    parallel = importlib.import_module("torch.distributed.tensor.parallel")
    if not torch.distributed.is_initialized():
        store = importlib.import_module("torch.testing._internal.distributed.fake_pg").FakeStore()
        torch.distributed.init_process_group("fake", rank=0, world_size=2, store=store)
    mesh = distributed.DeviceMesh("cpu", range(torch.distributed.get_world_size()))
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
    model = parallel.parallelize_module(layers, mesh, plan)
    train = _training(model, model.parameters(), torch.ones(2, 8))
    return lambda: (train(), model[0].weight.full_tensor())
