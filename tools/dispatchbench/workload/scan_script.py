"""Run a script as Python would, either scanning or only timing it, and save the outcome as JSON.

python scan_script.py '{"output": FILE, "scan": true, ...}' SCRIPT [ARGS]
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import importlib.util
import json
import os
import signal
import sys
import threading
import time
import traceback
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

_PROBE = "dispatchbench_probe"
_HERE = os.path.dirname(os.path.realpath(__file__))


class _Run:
    def __init__(self, options: dict[str, Any]) -> None:
        self._output, self._pid = options["output"], os.getpid()
        self._probe, self._imports_s = None, list[float]()
        if options["scan"]:
            flags = options["benchmark"], options["torch_patterns"], options["share"]
            self._probe = _probe_module("probe").Probe(*flags)
        else:
            self._clock = _probe_module("import_clock").timing_imports()
            self._imports_s = self._clock.__enter__()
        self._real_exit = os._exit
        self._start = time.perf_counter()

    def run(self, script: str) -> None:
        os._exit = self._finish_and_exit
        failure = None
        if self._probe:
            self._probe.start(sys._getframe())
        try:
            _run_as_main(os.path.abspath(script))
        except BaseException as error:
            if os.getpid() != self._pid:
                raise
            if not (isinstance(error, SystemExit) and error.code in (0, None)):
                failure = error
        try:
            if not isinstance(failure, KeyboardInterrupt):
                # Wait for the script's threads, as Python does: they are part of the workload.
                threading._shutdown()  # type: ignore[attr-defined]
        except KeyboardInterrupt as error:
            failure = error
        self._finish(failure)

    def _finish_and_exit(self, status: int) -> NoReturn:
        self._finish(SystemExit(status) if status else None)
        self._real_exit(0 if os.getpid() == self._pid else status)

    def _finish(self, failure: BaseException | None) -> None:
        if os.getpid() != self._pid:
            return
        seconds, imports_s = time.perf_counter() - self._start, sum(self._imports_s)
        os._exit = self._real_exit
        if self._probe:
            self._probe.stop()
        interrupted = isinstance(failure, KeyboardInterrupt)
        if interrupted:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        text = failure and _traceback(failure)
        if text:
            _log(text.rstrip())
        found = self._probe.findings(_log, benchmark=not interrupted) if self._probe else {}
        result = {"seconds": seconds, "traceback": text, "interrupted": interrupted, "found": found}
        with open(f"{self._output}.partial", "w", encoding="ascii") as file:
            json.dump({**result, "imports_s": imports_s}, file)
        os.replace(file.name, self._output)


def _run_as_main(file: str) -> None:
    """Run the file as `__main__`. ``runpy`` would drop that module while its threads still run."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", file)
    vars(module).update(__file__=file, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(file), file, "exec", dont_inherit=True), vars(module))


def _probe_module(name: str) -> Any:
    """Import the probe by path, because this environment may not have dispatchbench."""
    spec = ModuleSpec(_PROBE, None, is_package=True)
    spec.submodule_search_locations = [os.path.join(_HERE, "probe")]
    sys.modules[_PROBE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PROBE}.{name}")


def _log(text: str) -> None:
    """Write to file descriptor 2, because the script may have replaced or closed ``sys.stderr``."""
    with contextlib.suppress(OSError):
        os.write(2, f"{text}\n".encode(errors="backslashreplace"))


def _traceback(error: BaseException) -> str:
    """Format the error's traceback without the frames that started the script."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _hang_up(script: int, number: int, frame: object) -> None:
    """Ignore the signal in the script's own process, and leave its forks as they would be."""
    if os.getpid() != script:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def main() -> None:
    run = _Run(options := json.loads(sys.argv[1]))
    del sys.argv[:2]
    # A lost terminal sends this to the script too. The controlling process interrupts it instead.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, partial(_hang_up, os.getpid()))
    if options["launched"]:
        # The launcher has removed the entry that Python adds for a script's folder.
        sys.path.insert(0, _HERE)
    if os.path.realpath(sys.path[0]) == _HERE:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    run.run(sys.argv[0])


if __name__ == "__main__":
    main()
