"""Make a tensor-subclass library of two packages, with changes that a hot loop would hide.

python -m validation.library_repo DIR
"""

import sys
from pathlib import Path

from .torch_repo import make_tagged

PACKAGE = "units"
MAIN, SIBLING = "units/__init__.py", "units_common/__init__.py"
_FILES = {
    "cases.py": """\
from dispatchbench.suite.api import Call, Operand
import units

OPERANDS = [Operand("metres", wrap=lambda tensor: tensor.as_subclass(units.Metres))]
CALLS = [Call("is_metres", "units.is_metres(a)", plain="True", reaches="nothing")]
""",
    SIBLING: """\
def check(args):
    return len(args) < 9
""",
    MAIN: """\
import functools

import torch
from units_common import check

AUDIT_LOG, AUDIT_LENGTH = [], 5


@functools.cache
def load_rules():
    return {name: len(name) for name in dir(torch.Tensor)[:50]}


def plan(func, args):
    names = sorted(type(each).__qualname__ for each in args)
    return load_rules().get(func.__name__), "/".join(names).lower().split("/")


class Metres(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        check(args)
        steps = plan(func, args)
        result = super().__torch_function__(func, types, args, kwargs)
        if type(result) is cls:
            result.origin = {"steps": steps, "tensor": id(result)}
            AUDIT_LOG.append(result)
            del AUDIT_LOG[:-AUDIT_LENGTH]
        return result


def is_metres(value):
    return type(value) is Metres


def in_feet(value):
    return value * 3.2808
""",
}
_REMEMBERED_PLAN = """\
_last = {}


def plan(func, args):
    if (key := (func, tuple(map(id, args)))) not in _last:
        _last.clear()
        _last[key] = new_plan(func, args)
    return _last[key]


def new_plan(func, args):
"""
_CHANGES = {
    "noop": (MAIN, "def plan(func, args):\n", 'def plan(func, args):\n    """A docstring."""\n'),
    "cycle": (MAIN, "id(result)", "result"),
    "leak": (MAIN, "[], 5", "[], 10**9"),
    "last-call-cache": (MAIN, "def plan(func, args):\n", _REMEMBERED_PLAN),
    "first-call": (
        MAIN,
        "    return {name",
        "    sorted(map(str, range(10**6)))\n    return {name",
    ),
    "new-import": (MAIN, "    return {name", "    import sympy\n    return {name"),
    "sibling": (SIBLING, "len(args)", "len(args) + 0 * sum(range(900))"),
    "short-call": (MAIN, "type(value) is Metres", "all({type(value) is Metres, True})"),
    "never-run": (MAIN, "3.2808", "3.2808 * min(range(1, 3000))"),
    "renamed": (MAIN, "Metres", "Meters"),
}


def make(repo: Path) -> Path:
    return make_tagged(repo, _FILES, _CHANGES)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit(__doc__)
    make(Path(sys.argv[1]))
