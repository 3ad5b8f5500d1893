"""The errors that end a command with a message instead of a traceback, and the exit statuses."""

import traceback
from enum import IntEnum

from .text import code


class Exit(IntEnum):
    OK = 0
    REGRESSION = 1
    BAD_INPUT = 2
    CASE_FAILED = 3
    UNPROVEN = 4
    INTERRUPTED = 130


class Error(Exception):
    """The message names the cause, and says what to do next."""

    status = Exit.BAD_INPUT


class InputError(Error):
    """The command cannot be carried out as it was given."""


class RemediableError(InputError):
    """A helper program cannot work here. A run that can do without it shows only the cause."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause, self.remedy = cause, remedy


class DamagedFileError(InputError):
    """A stored file is not valid JSON, or one of its fields is missing or wrong."""


class CaseError(Error):
    """A case failed to run."""

    status = Exit.CASE_FAILED


def crash_message(error: Exception) -> str:
    """Describe an unexpected exception. It must exit with 2, because Python's 1 means "slower"."""
    return (
        f"{''.join(traceback.format_exception(error))}"
        "This is an unexpected error, so there is no verdict. Please report it with this traceback."
    )


def describe_os_error(error: OSError) -> str:
    return f"{error.strerror or error}{f': {code(error.filename)}' if error.filename else ''}."
