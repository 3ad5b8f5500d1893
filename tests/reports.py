"""Reading a report in tests that run the real commands."""

import contextlib
import io
import json
import os
import sys
from unittest import mock

import pytest

from dispatchbench.cli import main
from dispatchbench.targets.installation import locate

CASE = "add/subclass/cpu"
HEAD = "slow-hook-huge"


def report(workspace, *arguments):
    """Run `report` in this process, because starting Python takes longer than the command."""
    out, err = io.TextIOWrapper(io.BytesIO()), io.TextIOWrapper(io.BytesIO())
    with (
        pytest.MonkeyPatch.context() as patch,
        mock.patch.dict(os.environ, workspace.environ, clear=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        patch.chdir(workspace.folder)
        locate.cache_clear()
        status = main(["report", *map(str, arguments), "--format=json"])
        locate.cache_clear()
    printed, error = (stream.detach().getvalue() for stream in (out, err))
    assert printed, error
    document = json.loads(printed)
    return status, document, by_id(document)


def by_id(document):
    return {case["id"]: case for case in document["cases"]}


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def before_fold(printed):
    """Return a summary's first screen, without whatever was printed before it."""
    return printed[printed.index("### ") :].partition("\n<details>\n")[0]


def has_line(text, *parts):
    return any(all(part in line for part in parts) for line in text.splitlines())


def method(frame):
    """Before Python 3.11, a frame does not know its class."""
    return frame if sys.version_info >= (3, 11) else frame.partition(".")[2]
