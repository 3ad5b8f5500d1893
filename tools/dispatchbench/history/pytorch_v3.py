"""Exporting a history's records in the format of PyTorch's benchmark database."""

import json
import re
from typing import Any

from ..base.case_id import CaseId
from .model import History, View


def export(history: History) -> str:
    entries = (
        _entry(view, case, history.commits[index].hash, times_ns)
        for view in history.views
        for case in view.chosen
        for index, times_ns in sorted(view.timeline.points[case].items())
    )
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n"


def _entry(view: View, case: str, commit: str, times_ns: list[float]) -> dict[str, Any]:
    call, operand, device, executor = CaseId.parse(case)
    setting = view.timeline.setting
    return {
        "benchmark": {
            "name": "dispatchbench",
            "mode": "training" if re.fullmatch(r"(\w+:\w*)?backward", call) else "inference",
            "dtype": "int8" if operand == "quantised" else "float32",
            "extra_info": {
                "device": device,
                "arch": view.timeline.arch,
                # The database treats a missing `compile` as true.
                "compile": executor != "eager",
                "commit": commit,
                "machine": setting.machine,
                "python": setting.python,
            },
        },
        "model": {
            # The dashboards distinguish executors only by `compile`, so others go in the name.
            "name": f"{call}/{operand}" + f"/{executor}" * (executor not in ("eager", "compile")),
            "type": "micro-benchmark",
            "backend": executor,
            "origins": [setting.package],
        },
        # The database rounds means to two decimals, which would turn a time in seconds into 0.
        "metric": {"name": "time (ns)", "benchmark_values": [round(ns, 2) for ns in times_ns]},
    }
