"""The statements that the user gives in place of the catalog."""

from __future__ import annotations

import ast
import hashlib
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..base.case_id import CaseId
from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, some
from ..measured.replies import StatementTrial

OPERAND = "stmt"
_MOST_NAME_CHARACTERS = 24


@dataclass(frozen=True)
class Statement:
    name: str
    """The first part of its case id. It is safe in a file name, and changes with the code."""
    code: str
    setup: str
    device: str | None = None


def parse(
    codes: Sequence[str], setups: Sequence[str] = (), device: str | None = None
) -> tuple[Statement, ...]:
    """Check the syntax and name each statement. As in ``timeit``, the setups are joined."""
    if setups and not codes:
        raise InputError("`--setup` needs a statement to time. Add `--stmt CODE`.")
    setup, statements = textwrap.dedent("\n".join(setups)), dict[str, Statement]()
    _check_syntax("setup", setup)
    for text in (textwrap.dedent(each).strip("\n") for each in codes):
        _check_syntax("statement", text)
        if not ast.parse(text).body:
            raise InputError(f"The statement {code(text)} has no code to time.")
        words = "_".join(re.findall("[A-Za-z0-9]+", text))[:_MOST_NAME_CHARACTERS].strip("_")
        name = f"{words or OPERAND}_{hashlib.sha256(ascii([text, setup]).encode()).hexdigest()[:6]}"
        name += f"_{len(statements) + 1}" * (name in statements)
        statements[name] = Statement(name, text, setup, device)
    return tuple(statements.values())


def _check_syntax(part: str, source: str) -> None:
    try:
        compile(source, part, "exec", dont_inherit=True)
    except SyntaxError as error:
        number = error.lineno or 1
        line = "".join(source.split("\n")[number - 1 : number]).strip()
        message = f"Line {number} of the {part}, {code(line)}, is not valid Python: {error.msg}."
        raise InputError(message) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {part} is not valid Python: {code(error)}.") from error


def flags(statements: Sequence[Statement]) -> list[str]:
    """Return the command-line flags that give these statements."""
    setup = statements[0].setup if statements else ""
    lines = setup.split("\n") if setup else []
    return [*(f"--setup={line}" for line in lines), *(f"--stmt={s.code}" for s in statements)]


def statement_of(case_id: str, statements: Iterable[Statement]) -> Statement | None:
    call, operand, *_ = CaseId.parse(case_id)
    return next((s for s in statements if (s.name, OPERAND) == (call, operand)), None)


def drift_notice(statement: str, trial: StatementTrial) -> Notice:
    effect = "so its time is likely to drift"
    if trial.growth:
        effect = f"and after many calls it takes {trial.growth:.2g} times as long as at first"
    cause = f"the size of {some(list(trial.resized))}" if trial.resized else "what it works on"
    message = f"Each call of {code(statement)} changes {cause}, {effect}."
    remedy = (
        "Its time depends on the number of calls. Assign its result to a new name, or copy first."
    )
    return Notice("drifting-statement", message, remedy)
