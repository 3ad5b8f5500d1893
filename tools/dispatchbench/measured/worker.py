"""Answer the controlling process's requests, one JSON line each way, until it disconnects.

    python bootstrap.py launch PLAN bootstrap.py worker SOCKET_FD

Each method of ``Requests`` handles one request. Only the requests that need torch import it.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import importlib.metadata
import importlib.util
import io
import json
import os
import platform
import re
import runpy
import select
import socket
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from .errors import describe

_PR_SET_PTRACER = 0x59616D61
_HEARTBEAT_S = 0.5
# Blocks this long keep the time between them under 1% of a profile.
_SPIN_BLOCK_NS = 20_000_000
# After other cases have run, this many calls bring even a short block to its steady time.
_SWEEP_WARM_UP_CALLS = 30
# torch lists these among its build settings, but they identify the source and are not flags.
_NOT_FLAGS = ("COMMIT_SHA", "TORCH_VERSION")


def _suite(module: str) -> Any:
    return importlib.import_module(f".{module}", __package__)


def _case(case_id: str) -> Any:
    return _suite("sources.registry").find(case_id)


class _Heartbeat:
    """An import hook that finds nothing, but periodically sends a blank line as a heartbeat.

    A case's first call can compile thousands of modules, which must not be mistaken for a hang.
    """

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._last = channel, time.monotonic()

    def find_spec(self, *arguments: object) -> None:
        self.beat()

    def beat(self) -> None:
        if time.monotonic() - self._last > _HEARTBEAT_S:
            self._last = time.monotonic()
            self._channel.sendall(b"\n")


@contextlib.contextmanager
def _importing(channel: socket.socket) -> Iterator[None]:
    # Garbage collection takes a fifth of the time of importing torch.
    gc.disable()
    heartbeat: Any = _Heartbeat(channel)
    sys.meta_path.insert(0, heartbeat)
    try:
        yield
    finally:
        sys.meta_path.remove(heartbeat)
        gc.freeze()
        gc.enable()


def _send(channel: socket.socket, reply: dict[str, Any]) -> None:
    channel.sendall(json.dumps(reply).encode() + b"\n")


class Requests:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._loops: dict[str, Any] = {}
        self._counting: Any = None
        self._touched = False

    def answer(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": getattr(self, name)(**arguments)}
        except Exception as error:
            return {"error": describe(error)}

    def in_fork(self, name: str, arguments: dict[str, Any]) -> Any:
        """Return the ``answer`` of a fork, or of this process if it cannot fork."""
        if self.can_fork():
            return _suite("forks").in_fork(lambda _: self.answer(name, arguments))
        self._touched = True
        return self.answer(name, arguments)

    def is_untouched(self) -> bool:
        return not self._touched

    def locate(self, package: str) -> dict[str, Any]:
        """Find the package's folders and version without importing it."""
        for finder in sys.meta_path:
            # With this set, scikit-build-core's import hook builds a package when it is looked up.
            if hook := getattr(finder, "rebuild_flag", False) and getattr(finder, "wrapped", None):
                hook.rebuild_flag = False
        spec = importlib.util.find_spec(package)
        version = origin = None
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            distribution = importlib.metadata.distribution(package)
            version, origin = distribution.version, distribution.read_text("direct_url.json")
        folders = list(spec.submodule_search_locations or []) if spec and spec.origin else []
        if spec and spec.origin and folders:
            folders.insert(0, os.path.dirname(spec.origin))
        folders = list(dict.fromkeys(map(os.path.realpath, folders)))
        on_path = (os.path.realpath(os.path.join(entry, package)) for entry in sys.path)
        scheme, _, path = json.loads(origin or "{}").get("url", "").partition("://")
        return {
            "folders": folders,
            "version": version,
            "built_in": os.path.realpath(unquote(path)) if scheme == "file" else None,
            "shadowed": [f for f in on_path if f not in folders and os.path.isdir(f)],
        }

    def pid(self) -> int:
        return os.getpid()

    def python_build(self) -> str:
        return sys.version

    def load(self, package: str, siblings: Sequence[str] = ()) -> dict[str, Any]:
        """Import torch and the package. Return versions, and its and its siblings' loaded files."""
        with _importing(self._channel):
            import torch

            importlib.import_module(package)
        files = {
            name: vars(module).get("__file__")
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in (package, *siblings) and hasattr(module, "__dict__")
        }
        return {
            # torch gives some synthetic modules, such as torch.ops, a made-up relative file name.
            "files": {name: file for name, file in files.items() if file and os.path.isabs(file)},
            "python": platform.python_version(),
            "python_build": sys.version,
            "platform": platform.platform(),
            "torch": str(torch.__version__),
            "torch_commit": getattr(torch.version, "git_version", None),
            "cuda": torch.version.cuda,
        }

    def libraries(self) -> list[str]:
        """Return the real path of each file that this process has loaded. Only Linux lists them."""
        if sys.platform != "linux":
            return []
        with open("/proc/self/maps", "rb") as maps:
            fields = (line.rstrip(b"\n").split(maxsplit=5) for line in maps)
            return sorted({os.fsdecode(f[5]) for f in fields if len(f) == 6 and b"x" in f[1]})

    def build_flags(self) -> dict[str, str]:
        import torch

        shown = torch.__config__.show()
        settings = shown.partition("Build settings: ")[2]
        pairs = re.findall(r"(\w+)= *(.*?)(?:, (?=\w+=)|,? *$)", settings.strip())
        flags = {name: value for name, value in pairs if name not in _NOT_FLAGS}
        compilers = re.findall(r"^ *- ((?:GCC|clang|MSVC) .*)", shown, re.MULTILINE)
        return {**flags, "compiler": ", ".join(compilers)}

    def devices(self) -> Any:
        return _suite("cases.devices").describe()

    def import_catalog(self) -> None:
        with _importing(self._channel):
            _suite("sources.registry").offers()

    def offers(self) -> dict[str, Any]:
        offers = _suite("sources.registry").offers()
        return {n: o.search and {**vars(o.search), "run": None} for n, o in offers.items()}

    def cases(self, with_own: bool) -> list[dict[str, Any]]:
        registry = _suite("sources.registry")
        with _importing(self._channel):
            cases = registry.all_cases(registry.SOURCES if with_own else registry.BUILT_IN)
        fields = "id expression plain_id skip_reason default device executor process"
        fields += " synchronizes lacks_route needs_trial"
        return [{name: getattr(case, name) for name in fields.split()} for case in cases.values()]

    def use_cases(self, own: dict[str, Any]) -> None:
        _suite("sources.registry").use(own)

    def search(self, source: str) -> Any:
        with _importing(self._channel):
            return _suite("sources.registry").offers()[source].search.run()

    def try_statement(self, case: str, limit_s: float) -> Any:
        with _importing(self._channel):
            loop = _case(case).cold_loop()
        return _suite("cases.trial").try_out(_case(case), loop, limit_s)

    def prepare(self, case: str) -> None:
        with _importing(self._channel):
            self._loops[case] = _case(case).prepare()

    def block(self, case: str, calls: int) -> Any:
        loop = self._loops[case]
        fitting = max(1, loop.at_most(calls)) if _case(case).call.rough_ns else calls
        return loop.ns_per_call(fitting, _SWEEP_WARM_UP_CALLS)

    def time_blocks(self, case: str, calls: int, blocks: int) -> Any:
        """Return the ns per call in each block. An extra first block refills the caches."""
        return self._loops[case].blocks(blocks + 1, calls, warm_up=0)[1:]

    def shuffle_heap(self, seed: int) -> None:
        _suite("timing.layout").shuffle_heap(seed)

    def can_fork(self) -> bool:
        return bool(_suite("timing.layout").can_fork())

    def new_layout(self, seed: int, fork: bool) -> None:
        """Change the memory layout. A fork takes over, and gets new physical pages as it writes."""
        if fork and (child := os.fork()):
            _send(self._channel, {"exit": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])})
            os._exit(0)
        _suite("timing.layout").reset_method_cache()
        self.shuffle_heap(seed)

    def alternate(
        self, case: str, renew: bool, warm_up: int, pipes: dict[str, Any], slices: dict[str, Any]
    ) -> Any:
        """Return the result of ``alternation.take``, or "stopped" or "hung" for the other side."""
        alternation, loop = _suite("timing.alternation"), self._loops[case]
        try:
            with alternation.connected(**pipes, heartbeat=_Heartbeat(self._channel).beat) as token:
                if renew:
                    _case(case).renew(loop)
                loop.blocks(0, 0, warm_up)
                return alternation.take(loop, token, **slices)
        except alternation.OtherSideStopped:
            return "stopped"
        except alternation.OtherSideHung:
            return "hung"

    def loop_share(self, case: str, calls: int) -> Any:
        return self._loops[case].own_share(calls)

    def inspect(self, what: str, timeout_s: float, fork: bool, **arguments: Any) -> Any:
        """Call the method ``what`` of an ``Inspection``."""
        beat = _Heartbeat(self._channel).beat
        inspection = _suite("inspection.inspection").Inspection(_case, beat, timeout_s, fork)
        return getattr(inspection, what)(**arguments)

    def code_digest(self, case: str) -> Any:
        return self._loops[case].code_digest()

    def trace_calls(self, case: str) -> Any:
        return _suite("inspection.call_trace").functions_run(self._loops[case])

    def renew(self, case: str) -> None:
        _case(case).renew(self._loops[case])

    def measure_with(self, script: str, case: str) -> Any:
        """Call ``measure(loop)`` in an instrument's own script, with a prepared case's loop."""
        return runpy.run_path(script)["measure"](self._loops[case])

    def can_count(self) -> bool:
        return bool(_suite("inspection.counting").has_hooks())

    def bytecodes(self, case: str) -> Any:
        return _suite("inspection.counting").bytecodes(self._loops[case])

    def outer_call(self, case: str) -> Any:
        return _suite("inspection.native_calls").outer_call(self._loops[case])

    def locate_native_calls(self, cases: list[str], vgdb: str) -> Any:
        loops = {case: self._loops[case] for case in cases}
        return _suite("inspection.counting").locate_native_calls(loops, vgdb)

    def start_counting(self, cases: list[str], vgdb: str) -> None:
        loops = {case: self._loops[case] for case in cases}
        self._counting = _suite("inspection.counting").Counting(loops, vgdb)

    def count(self, case: str | None, calls: int, skip: int) -> None:
        self._counting.block(case, calls, skip)

    def calibrate(self, sweeps: int) -> Any:
        return _suite("timing.drift").calibrate(sweeps)

    def round(self, case: str, blocks: int) -> Any:
        reference = _case(case).reference
        return vars(_suite("timing.drift").measure_round(reference, self._loops[case], blocks))

    def asv_benchmark(self, arguments: list[str]) -> tuple[str, int]:
        """Run a benchmark like asv's fork server, but in-process. Return its output and status."""
        output, status = io.StringIO(), 0
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            try:
                with _importing(self._channel):
                    importlib.import_module("asv_runner.run")._run(arguments)
            except Exception:
                traceback.print_exc()
                status = 1
        return output.getvalue(), status

    def allow_profiler(self, parent: int) -> None:
        """Let the children of ``parent``, such as py-spy, attach. Yama allows only ancestors."""
        if sys.platform == "linux":
            arguments = map(ctypes.c_ulong, (parent, 0, 0, 0))
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *arguments)

    def spin(self, case: str) -> None:
        """Run the hot loop until the next request arrives. Reply at the start and at the end."""
        loop = self._loops[case]
        calls = loop.calls_in(_SPIN_BLOCK_NS)
        # The next request is sent only after this reply, so no read buffer hides it from `select`.
        _send(self._channel, {"result": None})
        while not select.select([self._channel], [], [], 0)[0]:
            loop.ns_per_call(calls)

    def stop(self) -> None:
        """Do nothing. Like any request, this ends a ``spin``."""


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    requests = Requests(channel)
    for line in channel.makefile("rb"):
        _send(channel, requests.answer(*json.loads(line)))
