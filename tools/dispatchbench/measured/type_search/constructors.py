"""The usual ways to make an instance of a library's type from a plain Tensor, as source code."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_FACTORY = re.compile(r"from_(float|hp|tensor|plain|dense|local|torch|data|raw)(_\w+)?|wrap|create")
# Each gives the value of a required argument whose name or annotation matches.
_BY_NAME = {
    r"block_size": "[1] * (plain.dim() - 1) + [plain.shape[-1]]",
    r"group_?size": "plain.shape[-1]",
    r"(target|quant\w*)_dtype": "torch.int8",
    r"\w*dtype": "plain.dtype",
    r"device": "plain.device",
    r"shape|size": "plain.shape",
    r"mask": "torch.ones_like(plain, dtype=torch.bool)",
}
_BY_ANNOTATION = {
    r"Optional\[.*|.*\| None": "None",
    r"Tensor": "torch.ones_like(plain)",
    r"bool": "False",
    r"int": "1",
    r"float": "1.0",
    r"str": "'a'",
    r"[Dd]ict(\[.*)?": "{}",
}
# An argument that nothing is known about is most often a label or a factor.
_GUESSES = ("None", "1.0", "'a'")


def is_mode(kind: type) -> bool:
    return issubclass(kind, TorchFunctionMode | TorchDispatchMode)


def ways(kind: type, name: str) -> Iterator[str]:
    """Yield expressions of ``plain``, likeliest first. ``name`` is how they refer to the type."""
    own = kind.__init__ if inspect.isfunction(kind.__init__) else kind.__new__  # type: ignore[misc]
    if is_mode(kind):
        yield f"{name}()"
        return
    # A factory knows the inner tensors that a constructor expects, which could only be guessed.
    factories = [each for each in dir(kind) if _FACTORY.fullmatch(each)]
    direct = list(_calls(name, own, skipped=2))
    simple = f"{name}(plain)" in direct
    yield from direct if simple else ()
    for factory in factories:
        yield from _calls(f"{name}.{factory}", getattr(kind, factory), skipped=1)
    yield from () if simple else direct
    if not issubclass(kind, torch.Tensor):
        yield f"{name}({{'a': plain}}, plain.shape)"
        yield f"{name}({{'a': plain}})"
    elif kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        yield f"plain.as_subclass({name})"


def _calls(name: str, function: Callable[..., Any], skipped: int) -> Iterator[str]:
    """Yield calls that pass ``plain``, and a value for each required argument after ``skipped``."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
    except (TypeError, ValueError):
        parameters = []
    values = {
        parameter.name: _value(parameter)
        for parameter in parameters
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    for guess in _GUESSES if None in values.values() else _GUESSES[:1]:
        yield f"{name}({', '.join(['plain', *(f'{k}={v or guess}' for k, v in values.items())])})"


def _value(parameter: inspect.Parameter) -> str | None:
    annotation = parameter.annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    for table, key in ((_BY_NAME, parameter.name), (_BY_ANNOTATION, text.removeprefix("torch."))):
        for pattern, value in table.items():
            if re.fullmatch(pattern, key):
                return value
    return None
