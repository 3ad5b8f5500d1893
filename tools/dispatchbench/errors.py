"""The errors that end a command with a message instead of a traceback, and the exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    REGRESSION = 1
    BAD_INPUT = 2
    CASE_FAILED = 3
    INTERRUPTED = 130


class Error(Exception):
    """The message names the cause, and says what to do next."""

    status = Exit.BAD_INPUT


class InputError(Error):
    """The command cannot be carried out as it was given."""


class CaseError(Error):
    """A case failed to run."""

    status = Exit.CASE_FAILED
