"""The user's own statements, which mean what they would to ``timeit``.

The setup runs once in a process, and every call sees what the calls before it assigned.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch

from ...suite.api import Call, Operand
from ..cases import devices
from ..cases.case import Case, package_under_test, seed_generators
from ..errors import UserError
from ..timing.loop import FILE, Loop, SharedNamesLoop, last_value
from .source import Offer, Settings

_SETUP_FILE, _MODULE = "<setup>", "dispatchbench_setup"


def offer(settings: Settings) -> Offer | None:
    if not (given := settings.get("statements")):
        return None
    return Offer(lambda: map(StatementCase.of, given), replaces_defaults=True)


@dataclass(frozen=True)
class StatementCase(Case):
    needs_trial = True
    folder: str = "."
    """Where the user typed the statement."""

    @property
    def process(self) -> str:
        # A setup may turn on a mode, and a statement may change what another one reads.
        return f"own {self.id}"

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> StatementCase:
        call = Call(given["name"], given["code"], setup=given["setup"], result="None")
        on_gpu = "cuda" in call.setup + call.expression and not devices.why_absent("cuda")
        device = given["device"] or ("cuda" if on_gpu else "cpu")
        return cls(call, Operand("stmt"), device, default=True, folder=given["folder"])

    def cold_loop(self) -> Loop:
        """Run the setup, and return the loop without running the statement."""
        os.chdir(self.folder)
        # The folder goes last, so that a checkout's `torch` folder shadows nothing.
        sys.path.append(self.folder)
        # Both sides share one core, on which more threads would only wait for each other.
        torch.set_num_threads(1)
        seed_generators(0, "cpu")

        module = sys.modules[_MODULE] = ModuleType(_MODULE)
        package, setup = package_under_test().partition(".")[0], self.call.setup
        names = vars(module)
        names.update({"torch": torch, "F": torch.nn.functional, package: sys.modules[package]})
        # TorchScript reads the source of the functions that it compiles.
        linecache.cache[_SETUP_FILE] = (len(setup), None, setup.splitlines(True), _SETUP_FILE)
        with self.locating_errors():
            exec(compile(setup, _SETUP_FILE, "exec", dont_inherit=True), names)
            synchronize = devices.synchronizer(self.device)
            return SharedNamesLoop(
                self.expression,
                {},
                names,
                synchronize=synchronize,
                cold=True,
                rough_ns=self.call_ns,
            )

    def warm_loop(self) -> Loop:
        loop = self.cold_loop()
        with self.locating_errors():
            loop.warm_up()
        return loop

    def renew(self, loop: Loop) -> None:
        """Do nothing, because the operands are the setup's, which runs only once."""

    def result(self, seed: int) -> Any:
        """Return the value of the last line: an expression's, or that of what it assigns to."""
        seed_generators(0, self.device)
        names = self.cold_loop().function.__globals__
        seed_generators(seed, self.device)
        return last_value(self.expression, names)

    @contextlib.contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            sources = {
                _SETUP_FILE: ("setup", self.call.setup),
                FILE: ("statement", self.expression),
            }
            places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
            if isinstance(error, SyntaxError):
                places.append((str(error.filename), error.lineno))
            message = f"{type(error).__name__}: {error}"
            for file, number in [place for place in places if place[0] in sources][-1:]:
                part, source = sources[file]
                line = "".join(source.split("\n")[(number or 1) - 1 : number]).strip()
                message = f"line {number} of the {part} ({line}) raised {message}"
            raise UserError(message) from error
