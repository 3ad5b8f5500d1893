"""Which Python functions a case calls, how often, and which of their lines it runs."""

import os
from collections import Counter, defaultdict
from functools import cache, partial
from types import CodeType, FrameType

from ..replies import FunctionRun
from ..timing.loop import Loop
from ..tracer import qualified_name, trace

# Work that recurs every N calls is counted in its true proportion if N divides this number.
_TRACED_CALLS = 12


def functions_run(loop: Loop) -> list[FunctionRun]:
    """Describe each function. Those of one name in one file count as one, as in a profile."""
    calls, lines = Counter[CodeType](), defaultdict[CodeType, set[int]](set)

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event == "call":
            calls[frame.f_code] += 1
        elif event == "line":
            lines[frame.f_code].add(frame.f_lineno)

    times = max(1, loop.at_most(_TRACED_CALLS))
    with loop.around():
        trace(partial(loop.elapsed_ns, times), on_event, "lines", root=loop.function.__code__)

    functions: dict[str, FunctionRun] = {}
    for code, number in calls.items():
        name = f"{qualified_name(code)} ({_short(code.co_filename)})"
        old = functions.get(name) or FunctionRun(name, code.co_filename, 0, ())
        made = 1 if code is loop.function.__code__ else number / times
        run = tuple(sorted({*old.lines, *lines[code]}))
        functions[name] = FunctionRun(name, old.file, old.calls + made, run)
    return list(functions.values())


@cache
def _short(file: str) -> str:
    """Shorten a path as py-spy does, to start at its top-level package."""
    folder = os.path.dirname(file)
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return os.path.relpath(file, folder) if os.path.isabs(file) else file
