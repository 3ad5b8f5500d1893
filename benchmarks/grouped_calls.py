"""The calls named ``GROUP:NAME``, each of which suits only a few operands.

A cases file cannot use a colon, so a new call here never takes a name from a user. A route proof
names only functions of ours, because a pull request may move any of torch's to C++.
"""

import copy  # noqa: F401
import pickle  # noqa: F401
from typing import Any

from torch.utils import _python_dispatch, _pytree  # noqa: F401

from . import extensions, makers  # noqa: F401
from .api import Call

_BOTH = ("tensor", "subclass")
_GRAD = "a.requires_grad_()"
_GRADIENT = "torch.autograd.grad(c, a, b, retain_graph=True)"
_IS_RECORDED = "result.grad_fn is not None"
_TREE = "tree = ((a, [b, 1]), {'alpha': 2})"
_DTENSOR = "distributed, mesh = makers.distributed(), makers.mesh(device.type)"

_FUNCTIONS = (
    Call("autograd:record", "torch.add(a, b)", setup=_GRAD, holds=_IS_RECORDED, operands=_BOTH),
    Call(
        "function:forward",
        "Negate.apply(a)",
        setup=f"Negate = extensions.Negate; {_GRAD}",
        enters=[extensions.Negate.forward],
        holds=_IS_RECORDED,
        operands=_BOTH,
    ),
    Call(
        "function:saved",
        "Product.apply(a, b)",
        setup=f"Product = extensions.Product; {_GRAD}",
        enters=[extensions.Product.forward],
        holds="len(result[0].grad_fn.saved_tensors) == 1 and not result[1].requires_grad",
    ),
    Call(
        "function:setup_context",
        "Product.apply(a, b)",
        setup=f"Product = extensions.ProductWithSetup; {_GRAD}",
        enters=[extensions.ProductWithSetup.setup_context],
        holds=_IS_RECORDED,
    ),
    # On a GPU another thread runs the backward pass, so only its result can show that it ran.
    Call(
        "function:backward",
        _GRADIENT,
        setup=f"c, _ = extensions.Product.apply({_GRAD}, b)",
        holds="torch.equal(result[0], b * b)",
    ),
)

_OPERATORS = (
    Call(
        "op:autograd",
        "op(a, b)",
        setup=f"op = extensions.op_with_autograd(); {_GRAD}",
        enters=[extensions.multiply, extensions.save_factor],
        holds=_IS_RECORDED,
    ),
    Call(
        "op:backward",
        _GRADIENT,
        setup=f"c = extensions.op_with_autograd()({_GRAD}, b)",
        holds="torch.equal(result[0], b * b)",
    ),
    Call(
        "op:mutation",
        "op(a, b)",
        setup="op, version = extensions.op_with_mutation(), a._version",
        enters=[extensions.store],
        holds="torch.equal(a, b) and a._version > version",
    ),
    Call(
        "op:list",
        "op([a, b])",
        setup="op = extensions.op_with_list()",
        enters=[extensions.subtract],
    ),
    Call(
        "op:list_autograd",
        "op([a, b])",
        setup=f"op = extensions.op_with_list(); {_GRAD}",
        enters=[extensions.subtract],
        holds=_IS_RECORDED,
    ),
    Call(
        "op:list_backward",
        _GRADIENT,
        setup=f"c = extensions.op_with_list()([{_GRAD}, b])",
        holds="torch.equal(result[0], b)",
    ),
    Call(
        "op:impl",
        "op(a, b)",
        setup="op = extensions.op_from_library()",
        enters=[extensions.multiply],
        operands=_BOTH,
    ),
    Call(
        "op:names",
        "str(op), op.name(), op.overloadpacket",
        setup="op = torch.ops.aten.add.Tensor",
        holds="result[:2] == ('aten.add.Tensor', 'aten::add.Tensor')",
    ),
)

_CONTEXTS = (
    Call(
        "context:no_grad",
        "with torch.no_grad(): c = torch.is_grad_enabled()",
        result="c",
        holds="not c and torch.is_grad_enabled()",
    ),
    Call(
        "context:enable_grad",
        "with torch.set_grad_enabled(False), torch.enable_grad(): c = torch.is_grad_enabled()",
        result="c",
        holds="c and torch.is_grad_enabled()",
    ),
    Call(
        "context:inference_mode",
        "with torch.inference_mode(): c = torch.is_inference_mode_enabled()",
        result="c",
        holds="c and not torch.is_inference_mode_enabled()",
    ),
    Call(
        "context:decorator",
        "decorated()",
        setup="decorated = torch.inference_mode()(lambda: torch.is_inference_mode_enabled())",
        holds="result and not torch.is_inference_mode_enabled()",
    ),
    Call(
        "context:autocast",
        "with torch.autocast(kind): c = torch.is_autocast_enabled(kind)",
        setup="kind = device.type",
        result="c",
        holds="c and not torch.is_autocast_enabled(kind)",
    ),
    Call(
        "context:record_function",
        "with torch.profiler.record_function('step') as c: pass",
        result="c.name",
        holds="c.record is not None",
    ),
)

_PROTOCOLS = (
    Call("py:len", "len(a)", reaches="torch_function", operands=_BOTH),
    Call("py:iter", "[row for row in a]", operands=_BOTH),
    Call(
        "py:repr",
        "repr(a)",
        rough_ns=1e5,
        check_result=False,
        holds="result.lower().startswith(type(a).__name__.lower() + '([ 1., -2.]')",
        synchronizes=True,
        operands=_BOTH,
    ),
    Call("py:format", "f'{a:.1f}'", shape=(), holds="result == '1.0'", synchronizes=True),
    Call("py:copy", "copy.copy(a)", holds="result is not a", operands=_BOTH),
    Call(
        "py:deepcopy",
        "copy.deepcopy(a)",
        holds="result.data_ptr() != a.data_ptr()",
        operands=("tensor", "subclass:copyable"),
    ),
    Call(
        "py:pickle",
        "pickle.loads(pickle.dumps(a))",
        rough_ns=2e5,
        synchronizes=True,
        operands=_BOTH,
    ),
    Call("py:hash", "hash(a)", check_result=False, holds="result == hash(id(a))"),
    Call("py:contains", "1 in a", holds="result is True", synchronizes=True),
    Call("py:numpy", "a.__array__()", holds="result.tolist() == [1, -2]", needs=["numpy"]),
    Call("py:rdiv", "1 / a"),
    Call("py:rpow", "2**a"),
    Call("py:floordiv", "a // b"),
    # Unlike `setitem`, this fills on the GPU and copies nothing from the host.
    Call("py:setslice", "a[:1] = 4.0", result="a", holds="a.tolist() == [4, -2]", operands=_BOTH),
)

_METHODS = (
    Call("method:norm", "a.norm()"),
    Call("method:unflatten", "a.unflatten(0, (1, 2))"),
    Call(
        "method:register_hook",
        "a.register_hook(abs).remove()",
        setup=_GRAD,
        holds="a._backward_hooks == {}",
    ),
    Call(
        "module:call",
        "model(x)",
        setup="model, x = makers.two_layers(a, wrap), torch.ones(1, 2, device=device)",
        shape=(2, 2),
        holds=f"{_IS_RECORDED} and all(isinstance(p, type(a)) for p in model.parameters())",
        operands=_BOTH,
    ),
)

_HELPERS = (
    Call(
        "pytree:flatten",
        "_pytree.tree_unflatten(*_pytree.tree_flatten(tree))",
        setup=_TREE,
        holds="result is not tree and result == tree",
    ),
    Call("pytree:leaves", "_pytree.tree_leaves(tree)", setup=_TREE, holds="result == [a, b, 1, 2]"),
    Call(
        "pytree:compare",
        "first == second",
        setup=f"{_TREE}; first, second = map(_pytree.tree_structure, (tree, tree))",
        holds="result and first is not second",
    ),
    Call(
        "helper:mode_stacks",
        "function_modes(), dispatch_modes()",
        setup="function_modes = torch.overrides._get_current_function_mode_stack\n"
        "dispatch_modes = _python_dispatch._get_current_dispatch_mode_stack",
        holds="result == ([], [])",
        needs=[
            "torch.overrides._get_current_function_mode_stack",
            "torch.utils._python_dispatch._get_current_dispatch_mode_stack",
        ],
    ),
    Call(
        "helper:is_wrapper",
        "_python_dispatch.is_traceable_wrapper_subclass(a)",
        plain="True",
        holds="result is True",
        operands=["jagged"],
    ),
    Call(
        "helper:redispatch",
        "torch.overrides.redispatch_function(torch.add, (), (a, b), {})",
        needs=["torch.overrides.redispatch_function"],
    ),
)


def _on_dtensor(
    name: str, code: str, plain: str, setup: str = "", holds: str = "", **more: Any
) -> Call:
    setup, holds = f"{_DTENSOR}; {setup}", holds or "type(result) is distributed.DTensor"
    return Call(name, code, plain=plain, setup=setup, holds=holds, operands=["dtensor"], **more)


_IS_LOCAL = "type(result) is torch.Tensor"
_FOREACH = "torch._foreach_add([a, b], [b, a])"
_SHARDS = "shards = [distributed.Shard(0)]"
_DTENSORS = (
    _on_dtensor(
        "dtensor:from_local",
        "distributed.DTensor.from_local(local, mesh, shards)",
        "local",
        f"local = torch.ones(2, device=device); {_SHARDS}",
    ),
    _on_dtensor("dtensor:to_local", "a.to_local()", "a", _GRAD, f"{_IS_LOCAL} and {_IS_RECORDED}"),
    _on_dtensor(
        "dtensor:redistribute",
        "a.redistribute(mesh, shards)",
        "a",
        _SHARDS,
        "list(result.placements) == shards",
    ),
    _on_dtensor("dtensor:full_tensor", "a.full_tensor()", "a", holds=_IS_LOCAL),
    _on_dtensor(
        "dtensor:layout",
        "a.placements, a.device_mesh",
        "(distributed.Replicate(),), mesh",
        holds="result[1] is mesh",
    ),
    _on_dtensor(
        "dtensor:foreach", _FOREACH, _FOREACH, holds="type(result[0]) is distributed.DTensor"
    ),
    _on_dtensor("dtensor:scalar", "a * 2.0", "a * 2.0"),
    _on_dtensor(
        "dtensor:backward",
        _GRADIENT,
        _GRADIENT,
        f"c = {_GRAD} * b",
        "type(result[0]) is distributed.DTensor",
    ),
    _on_dtensor(
        "dtensor:local_backward",
        "torch.autograd.grad(c, local, local, retain_graph=True)",
        "(local,)",
        "local = torch.ones(2, device=device, requires_grad=True)\n"
        "c = distributed.DTensor.from_local(local, mesh).to_local()",
        "c.grad_fn is not None",
    ),
    _on_dtensor(
        "dtensor:resharding",
        "torch.add(sharded, b)",
        "torch.add(local, b)",
        f"local = torch.ones(2, device=device); {_SHARDS}\n"
        "sharded = distributed.DTensor.from_local(local, mesh, shards)",
        "sharded.placements != b.placements and list(result.placements) == shards",
    ),
    _on_dtensor(
        "dtensor:cache_miss",
        "forget() or torch.add(a, b)",
        "torch.add(a, b)",
        "forget = makers.forget_shardings",
        "work(lambda: forget() or torch.add(a, b)) > 2 * work(lambda: torch.add(a, b)) + 10",
        rough_ns=3e6,
    ),
)

CALLS = (*_FUNCTIONS, *_OPERATORS, *_CONTEXTS, *_PROTOCOLS, *_METHODS, *_HELPERS, *_DTENSORS)
"""A call that names no operands runs on a plain Tensor."""
