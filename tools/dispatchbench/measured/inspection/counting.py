"""Counting the instructions of a block of calls with callgrind, and a call's bytecodes.

To make counts repeat, the garbage collector is off, and each block starts from unspecialized code.
Counts therefore hide a new cycle, and the cost of one function seeing many types.
"""

import gc
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType

import torch

from ..timing import collector
from ..timing.layout import reset_method_cache
from ..timing.loop import Loop
from ..tracer import qualified_name, trace
from .native_calls import native_calls, outer_call

# After this many calls, CPython has specialized what it can. Its later attempts repeat exactly.
_WARM_UP_CALLS = 10
# Work that recurs every N calls is traced in its true proportion if N divides this number.
# Rarer work can be missed, and so can work in C++ that is rarer than once in a block.
_TRACED_CALLS = 60
_HOOKS = ("_valgrind_supported_platform", "_valgrind_toggle", "_valgrind_toggle_and_dump_stats")


def has_hooks() -> bool:
    return all(hasattr(torch._C, name) for name in _HOOKS) and getattr(torch._C, _HOOKS[0])()


class Counting:
    """Runs counted blocks. Creating one turns on instrumentation, so finish all setup first."""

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
        _monitor(vgdb, ["instrumentation on"])

    def block(self, name: str | None, calls: int, skip: int) -> None:
        """Write two dumps, of the warm-up and of the calls. A None ``name`` is the empty loop."""
        # `skip` calls run first, so that blocks do not stay in phase with periodic work.
        loop = self._loops[name]
        loop.between(int, loop.at_most(skip), warm_up=0)
        for function in self._functions[name]:
            function.__code__ = _unspecialized(function.__code__)
        # Two names that collide in that cache cost hundreds of instructions a call, in one block.
        reset_method_cache()

        # callgrind counts calls even while it is not collecting, and resets only what it dumps, so
        # it must collect the warm-up too. `dump` is all C, so that its own cost never varies.
        toggle, toggle_and_dump = (getattr(torch._C, hook) for hook in _HOOKS[1:])
        dump = map(any, zip(iter(toggle, 0), iter(toggle_and_dump, 0), strict=True)).__next__
        toggle()
        try:
            loop.between(dump, calls, max(1, loop.at_most(_WARM_UP_CALLS)))
        finally:
            toggle()


def _functions_of(code_ids: set[int]) -> dict[int, list[FunctionType]]:
    functions: dict[int, list[FunctionType]] = {code_id: [] for code_id in code_ids}
    gc.unfreeze()
    for each in gc.get_objects():
        if type(each) is FunctionType and id(each.__code__) in functions:
            functions[id(each.__code__)].append(each)
    return functions


def _unspecialized(code: CodeType) -> CodeType:
    """Copy the code, to drop the specializations that CPython made for another case's types."""
    constants = (_unspecialized(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_consts=tuple(constants))


def locate_native_calls(
    loops: Mapping[str, Loop], vgdb: str
) -> dict[str, tuple[str | None, list[tuple[str, str | None, str]]]]:
    """Return each loop's outer call, and the name, caller and location of each built-in."""
    calls = {name: native_calls(loop) for name, loop in loops.items()}
    addresses = sorted({call.address for found in calls.values() for call in found})
    output = _monitor(vgdb, [f"v.info location {a:#x}" for a in addresses]) if addresses else ""
    places = {int(a, 16): text for a, text in re.findall(r"Address (0x\w+) (.*\n.*)", output)}
    return {
        name: (
            outer_call(loop),
            [(*call[:2], places.get(call.address, "")) for call in calls[name]],
        )
        for name, loop in loops.items()
    }


def _monitor(vgdb: str, commands: list[str]) -> str:
    """Send commands to the valgrind that runs this process, and return its answers."""
    command = [vgdb, "--max-invoke-ms=0", f"--pid={os.getpid()}"]
    command += (word for each in commands for word in ("-c", each))
    with tempfile.TemporaryFile() as answers, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=answers, stderr=errors)
        # valgrind listens only while the program runs, and waking it would need ptrace rights.
        while process.poll() is None:
            sum(range(10_000))
        (printed := errors if process.returncode else answers).seek(0)
        text = printed.read().decode(errors="replace")
    if process.returncode:
        raise OSError(f"vgdb could not send `{commands[0]}` to valgrind: {text.strip()}")
    return text


def bytecodes(loop: Loop) -> tuple[list[tuple[tuple[str, ...], float]], bool]:
    """Return the mean bytecodes per call in each Python stack, and whether the calls differ."""
    # A collection would run callbacks and finalizers inside one call, which then seems to vary.
    with collector.paused():
        calls = [_traced_call(loop) for _ in range(max(2, loop.at_most(_TRACED_CALLS)))]
    totals = sum(calls, Counter[tuple[str, ...]]())
    means = [(stack, total / len(calls)) for stack, total in totals.items()]
    return means, any(call != calls[0] for call in calls)


def _traced_call(loop: Loop) -> Counter[tuple[str, ...]]:
    counts, stacks = Counter[tuple[str, ...]](), list[tuple[str, ...]]()

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event == "call":
            name = _name(frame.f_code, str(frame.f_globals.get("__name__")))
            # The loop's own stack is empty, and its bytecodes do not count.
            stacks.append((*stacks[-1], name) if stacks else ())
        elif event == "return":
            stacks.pop()
        elif event == "opcode" and stacks[-1]:
            counts[stacks[-1]] += 1

    trace(partial(loop.between, int, 1, 0), on_event, "opcodes", root=loop.function.__code__)
    return counts


@cache
def _name(code: CodeType, module: str) -> str:
    """Name a function as py-spy does, with its file's path starting at the top-level package."""
    file = PurePath(code.co_filename)
    depth = module.count(".") + 1 + (file.name == "__init__.py")
    return f"{qualified_name(code)} ({'/'.join(file.parts[-depth:])})"
