"""The counted loop: blocks of calls between two of callgrind's dumps."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

from .layout import reset_method_cache
from .loop import Loop

# CPython has specialised what it can of a new function by then. Its later attempts repeat exactly.
_WARM_UP_CALLS = 10
# Work that comes once in this many calls, or in any divisor of it, is traced in its true share.
_TRACED_CALLS = 60
_HOOKS = ("_valgrind_supported_platform", "_valgrind_toggle", "_valgrind_toggle_and_dump_stats")


def has_hooks() -> bool:
    return all(hasattr(torch._C, name) for name in _HOOKS) and getattr(torch._C, _HOOKS[0])()


class Counting:
    """Making one switches callgrind's instrumentation on, so all set-up should be done by then."""

    def __init__(self, loops: Mapping[str, Loop], vgdb: str) -> None:
        self._loops: dict[str | None, Loop] = {None: Loop("pass", {})}
        self._loops.update(loops.items())
        entered = {name: loop.functions() for name, loop in self._loops.items()}
        functions = _functions_of({id(code) for codes in entered.values() for code in codes})
        self._functions = {
            name: [self._loops[name].function, *(f for code in codes for f in functions[id(code)])]
            for name, codes in entered.items()
        }
        gc.disable()
        _instrument(vgdb)

    def block(self, name: str | None, calls: int, skip: int) -> None:
        """Makes two dumps: the warm-up's, and the calls'. None names a loop that calls nothing.

        ``skip`` calls go first, so that blocks do not keep step with work that comes now and then.
        """
        self._loops[name].between(int, skip, warm_up=0)
        for function in self._functions[name]:
            function.__code__ = _unspecialised(function.__code__)
        # Two names that collide there cost hundreds of instructions a call, in one block only.
        reset_method_cache()

        # callgrind counts calls even while it does not collect, and forgets only what it dumps.
        # So it collects the warm-up too. The mark is all C, so that its own cost never varies.
        toggle, toggle_and_dump = (getattr(torch._C, hook) for hook in _HOOKS[1:])
        dump = map(any, zip(iter(toggle, 0), iter(toggle_and_dump, 0), strict=True)).__next__
        toggle()
        try:
            self._loops[name].between(dump, calls, _WARM_UP_CALLS)
        finally:
            toggle()


def _functions_of(code_ids: set[int]) -> dict[int, list[FunctionType]]:
    functions: dict[int, list[FunctionType]] = {code_id: [] for code_id in code_ids}
    gc.unfreeze()
    for each in gc.get_objects():
        if type(each) is FunctionType and id(each.__code__) in functions:
            functions[id(each.__code__)].append(each)
    return functions


def _unspecialised(code: CodeType) -> CodeType:
    """CPython adapts bytecode to the types that it meets, which were another case's."""
    constants = (_unspecialised(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_consts=tuple(constants))


def _instrument(vgdb: str) -> None:
    command = [vgdb, "--max-invoke-ms=0", f"--pid={os.getpid()}", "instrumentation", "on"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        # valgrind listens only while the program runs. To wake a sleeping one takes ptrace rights.
        while process.poll() is None:
            sum(range(10_000))
        said = process.communicate()[0].decode(errors="replace").strip()
    if process.returncode:
        raise OSError(f"vgdb could not start the count: {said}")


def bytecodes(loop: Loop) -> tuple[list[tuple[tuple[str, ...], float]], bool]:
    """A call's bytecodes in each stack of Python functions below the loop, and if they vary."""
    calls = [_traced_call(loop) for _ in range(_TRACED_CALLS)]
    totals = sum(calls, Counter[tuple[str, ...]]())
    means = [(stack, total / len(calls)) for stack, total in totals.items()]
    return means, any(call != calls[0] for call in calls)


def _traced_call(loop: Loop) -> Counter[tuple[str, ...]]:
    counts = Counter[tuple[str, ...]]()

    def below_loop(frame: FrameType | None) -> tuple[str, ...] | None:
        names = []
        while frame and frame.f_code is not loop.function.__code__:
            names.append(_name(frame.f_code, str(frame.f_globals.get("__name__"))))
            frame = frame.f_back
        return tuple(reversed(names)) if frame else None

    def enter(frame: FrameType, event: str, argument: object) -> Any:
        if not (stack := below_loop(frame)):
            return None

        def step(frame: FrameType, event: str, argument: object) -> Any:
            counts[stack] += event == "opcode"
            return step

        frame.f_trace, frame.f_trace_opcodes = step, True
        return step

    # Python 3.12 reports opcodes only if some frame has asked for them before.
    sys._getframe().f_trace_opcodes = True
    previous = sys.gettrace()
    sys.settrace(enter)
    try:
        loop.between(int, 1, warm_up=0)
    finally:
        sys.settrace(previous)
    return counts


@cache
def _name(code: CodeType, module: str) -> str:
    """As py-spy writes it: the file is given from the top of its package."""
    file = PurePath(code.co_filename)
    depth = module.count(".") + 1 + (file.name == "__init__.py")
    return f"{getattr(code, 'co_qualname', code.co_name)} ({'/'.join(file.parts[-depth:])})"
