"""Opening a program, and running one of its entries to its end or to a site."""

import importlib
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import TypeVar

import torch

from ..cases.case import package_under_test, seed_generators
from ..errors import UserError
from ..pinning import pinned_folders
from ..timing.layout import with_room_for_frames
from .confinement import Refused, confined, is_test, settle
from .entries import Entries, Entry
from .model import Program, Spot, Stop
from .sites import Site
from .visitors import Finder, Leave, Pauser, Visitor

T = TypeVar("T")

_KINDS = {"pytest": "pytest_files", "asv": "asv_files", "script": "scripts"}


def with_entries(program: Program, only: Collection[str], work: Callable[[Entries], T]) -> T:
    """Load the program, and return the work's result. With ``only``, others may be left out."""
    importlib.import_module(package_under_test())
    kind = importlib.import_module(f".{_KINDS[program.kind]}", __package__)

    def run(keep: Callable[[Entries], None]) -> None:
        with confined(program):
            seed_generators(0, "cpu")
            try:
                kind.run(os.path.join(program.folder, program.file), only, keep)
            except (Refused, SystemExit) as error:
                raise UserError(str(error)) from error

    return _passed_through(run, work)


def _run_entry(entry: Entry, visitor: Visitor) -> None:
    seed_generators(0, "cpu")
    dtype, has_grad = torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        entry(visitor)
    except Refused as error:
        raise UserError(str(error)) from error
    finally:
        # A test that is left early does not come to its own lines that restore these.
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(has_grad)


def stops_of(
    entry: Entry, program: Program, wanted: Mapping[str, Iterable[int]], enough_s: float | None
) -> list[Stop]:
    own = sys.modules[package_under_test()].__path__
    packages = tuple(f"{folder}/" for folder in (*own, *pinned_folders().values()))
    lines = {file: frozenset(numbers) for file, numbers in wanted.items()}
    finder = Finder(partial(is_test, program), lines, packages, enough_s)
    try:
        _run_entry(entry, finder)
    except (Exception, Leave):
        if not finder.has_left:
            raise
    return finder.stops


def at_site(entries: Entries, spot: Spot, work: Callable[[Site], T]) -> T:
    """Run an entry up to the spot, and return the result of the work that is done there."""
    if spot.entry not in entries:
        raise UserError("the file does not have it")

    def run(keep: Callable[[Site], None]) -> None:
        pauser = Pauser(partial(is_test, spot.program), (spot.statement, spot.occurrence), keep)
        try:
            _run_entry(entries[spot.entry], pauser)
        except (Exception, Leave):
            if not pauser.arrived:
                raise
        if not pauser.arrived:
            raise UserError("it does not come to the statement")

    def settled(site: Site) -> T:
        settle()
        return work(site)

    return _passed_through(run, settled)


def _passed_through(run: Callable[[Callable[..., None]], None], work: Callable[..., T]) -> T:
    """Return the work's result or raise its error, neither of which the program may see."""
    results: list[T] = []
    errors: list[BaseException] = []

    def keep(argument: object) -> None:
        try:
            results.append(with_room_for_frames(partial(work, argument)))
        except Exception as error:
            errors.append(error)
        except BaseException as error:
            # pytest's own outcomes, such as a skip, are no ``Exception``.
            errors.append(UserError(f"{type(error).__name__}: {error}"))

    run(keep)
    if errors:
        raise errors[0]
    return results[0]
