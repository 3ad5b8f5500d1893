"""Errors in the measured process, and how the user is told of them."""

import traceback
from dataclasses import dataclass


class UserError(Exception):
    """A mistake in the user's code. Its message is complete without the name of its class."""


class Skipped(UserError):
    """A test or a benchmark asked to be skipped, and so has not failed."""


class TimedOut(UserError):
    """The work was interrupted, and may have left its process in any state."""


class ForeignImport(UserError):
    """This is not an ``ImportError``, which the code under test might catch."""

    def __init__(self, module: str, place: str) -> None:
        super().__init__(self.text(module, place))
        self.module, self.place = module, place

    @staticmethod
    def text(module: str, place: str) -> str:
        return f"{module} is a module of the repository, but would be imported from {place}"


@dataclass(frozen=True)
class Raised:
    """An exception, in a form that another process can receive."""

    message: str
    missing_module: str | None = None
    is_skip: bool = False
    timed_out: bool = False
    foreign_import: tuple[str, str] | None = None
    """A module of the repository, and the place outside the commit where it was found."""

    @classmethod
    def of(cls, error: Exception) -> "Raised":
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        foreign = (error.module, error.place) if isinstance(error, ForeignImport) else None
        return cls(
            describe(error),
            missing,
            isinstance(error, Skipped),
            isinstance(error, TimedOut),
            foreign,
        )


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def at_line(file: str, line: int | None, message: str) -> UserError:
    return UserError(f"{file}, line {line}: {message}" if line else f"{file}: {message}")


def located(error: BaseException, file: str, line: int | None) -> UserError:
    """Wrap the error with the last line of ``file`` in its traceback, or else with ``line``."""
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == file), line)
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        line, cause = error.lineno, error.msg
    return at_line(file, line, f"{type(error).__name__}: {cause}")
