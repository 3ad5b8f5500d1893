"""Reading a report in tests that run the real commands."""

import json
import sys

CASE = "add/subclass/cpu"
HEAD = "slow-hook-huge"


def report(workspace, *arguments):
    done = workspace.run("dispatchbench", "report", *arguments, "--format=json")
    assert done.stdout, done.stderr
    document = json.loads(done.stdout)
    return done.returncode, document, {case["id"]: case for case in document["cases"]}


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def method(frame):
    """Before Python 3.11, a frame does not know its class."""
    return frame if sys.version_info >= (3, 11) else frame.partition(".")[2]
