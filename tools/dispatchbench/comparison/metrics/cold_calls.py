"""The metrics of a case's first call, retained bytes and reference cycles."""

from collections.abc import Iterator, Mapping

from ...base.case_id import CaseId
from ...base.notices import Notice
from ...base.text import code, some
from ...instruments.cold_calls import sample
from ...verdicts import memory_rule
from ...verdicts.first_call_rule import first_call
from ...verdicts.model import FIRST_CALL, RETAINED_BYTES
from ...verdicts.outcome import NOT_INSPECTED
from .inspection import Inspected, Inspection

FIRST_CALLS = Inspected(sample, first_call)
RETAINED = Inspected(sample, memory_rule.retained_bytes)
RETAINED_ON_GPU = Inspected(sample, memory_rule.retained_gpu_bytes)
CYCLES = Inspected(sample, memory_rule.cycle_objects)


def notices(working: Mapping[str, Inspection]) -> Iterator[Notice]:
    """Say which of the cases that work lack these metrics."""
    if missing := [case for case, own in working.items() if RETAINED_BYTES not in own.metrics]:
        causes = (why for case in missing for each in working[case].errors for why in each.values())
        cause = code(next(causes, "their process died"))
        message = f"The memory and first calls of {some(missing)} were not measured: {cause}."
        remedy = "Check that they work in a forked process, or raise `--timeout`."
        yield Notice(NOT_INSPECTED, message, remedy)
    untimed = [c for c in working if c not in missing and FIRST_CALL not in working[c].metrics]
    if unforked := [case for case in untimed if CaseId.parse(case)[2:] == ("cpu", "eager")]:
        message = f"The first calls of {some(unforked)} were not timed."
        remedy = "That needs Linux, and a process that can fork because it has no threads."
        yield Notice("no-first-calls", message, remedy)
    if others := [case for case in untimed if case not in unforked]:
        message = f"The first calls of {some(others)} were not timed."
        remedy = "Those of CUDA and compiled cases never are."
        yield Notice("no-first-calls", message, remedy, "note")
