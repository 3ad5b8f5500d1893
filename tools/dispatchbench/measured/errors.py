"""Errors in the measured process, and how the user is told of them."""

import traceback


class UserError(Exception):
    """A mistake in the user's code. Its message is complete without the name of its class."""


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
