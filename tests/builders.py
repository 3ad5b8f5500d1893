"""Small values for tests to start from."""

import shlex
from dataclasses import replace

from dispatchbench.comparison.model import Comparison
from dispatchbench.verdicts.model import CaseChange, Metric
from validation.stored_results import SIDE


def provenance(name, **changes):
    return replace(SIDE, **{"name": name, "id": name.encode().hex().ljust(40, "0"), **changes})


def case_change(case_id, *cost, errors=(), **fields):
    """``cost`` is the verdict, and then the other fields of a ``Metric`` in their order."""
    errors = {"base": errors, "head": errors} if isinstance(errors, str) else dict(errors)
    return CaseChange(case_id, Metric(*cost, errors=errors), **fields)


def comparison(cases, notices=(), head="head"):
    return Comparison(
        base=provenance("base"),
        head=provenance(head),
        machine="box",
        times="normalised",
        confidence=0.95,
        commands=(shlex.join(["asv", "continuous", "base", head]),),
        cases=tuple(cases),
        notices=tuple(notices),
    )
