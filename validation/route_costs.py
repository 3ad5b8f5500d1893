"""Measure each route's overhead over a plain Tensor, and write it as a page of the manual.

python -m validation.route_costs
"""

import json
import subprocess
import sys

from dispatchbench.base.case_id import CaseId
from dispatchbench.render import numbers
from dispatchbench.render.blocks import Name, Table
from dispatchbench.render.formats.markdown import to_markdown

from .workspace import PROJECT

PAGE = PROJECT / "docs" / "route-costs.md"
_ARGUMENTS = ("run", "--all", "--device=cpu", "-b", "^add/[^/]*/cpu$", "-b", "/subclass/cpu$")
_TEXT = """\
# Route costs

`make routes` generates this page from one `dispatchbench run`, here on the
[validation machine](validation.md) with torch {torch} and Python {python}.
Overhead is the time beyond that of the same call on a plain Tensor. The ratios carry over to other
machines better than the times do.

## By operand

The call is `torch.add(a, b)`, on [each operand](reference.md#operands). `immediate` computes
nothing, so its whole time is the trip to the hook and back.

{by_operand}
## By call

The operand is a subclass that inherits `Tensor.__torch_function__`, in
[each call](reference.md#calls).

{by_call}"""


def main() -> None:
    command = [sys.executable, "-m", "dispatchbench", *_ARGUMENTS, "--format=json"]
    run = json.loads(subprocess.check_output(command))
    cases = [case for case in run["cases"] if case["overhead_ns"] is not None]
    cases.sort(key=lambda case: case["overhead_ns"])

    def table(varies: str, fixed: str, value: str) -> str:
        rows = [
            (
                Name(getattr(parts, varies)),
                numbers.whole(case["ns"] - case["overhead_ns"]),
                numbers.whole(case["ns"]),
                numbers.signed(case["overhead_ns"]),
                f"{case['overhead_ratio']:.1f}x",
            )
            for case in cases
            if getattr(parts := CaseId.parse(case["id"]), fixed) == value
            and parts.operand != "tensor"
        ]
        header = (varies, "plain Tensor ns", "ns", "overhead ns", "ratio")
        return to_markdown([Table(header, "<>>>>", rows)])

    tables = {
        "by_operand": table("operand", "call", "add"),
        "by_call": table("call", "operand", "subclass"),
    }
    PAGE.write_text(_TEXT.format(**run["target"], **tables), encoding="ascii")


if __name__ == "__main__":
    main()
