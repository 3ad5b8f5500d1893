"""The history as one HTML file that needs no network. ``history.js`` draws it, with plotly."""

import json
import math
from dataclasses import asdict
from importlib import resources
from string import Template
from typing import Any

from ..base.case_id import american
from ..base.storage import package_dir
from ..base.text import printable
from .model import History, View
from .trends import Trend


def page(history: History) -> str:
    data = {
        "commits": [
            {"label": printable(commit.label), "subject": printable(commit.subject or "")}
            for commit in history.commits
        ],
        "base": history.given_base,
        "views": [_view(history, view) for view in history.views],
        "notices": [{"level": each.level, "text": str(each)} for each in history.notices],
    }
    files = resources.files(__package__)
    return Template(files.joinpath("history.html").read_text("ascii")).substitute(
        # Escaping `<` keeps any text in the data from closing the script element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        plotly=(package_dir("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        script=files.joinpath("history.js").read_text("ascii"),
    )


def _labeled(trend: Trend) -> dict[str, Any]:
    return {**asdict(trend), "name": american(trend.name), "formula": american(trend.formula)}


def _view(history: History, view: View) -> dict[str, Any]:
    timeline = view.timeline
    lines = view.speedups + view.overheads
    drawn = {case for line in lines for pair in line.trend.pairs for case in pair[:2]}
    cases = sorted(drawn | {step.case for step in view.steps})
    return {
        **timeline.setting._asdict(),
        "chosen": view.chosen,
        "speedups": [_labeled(line.trend) for line in view.speedups],
        "overheads": [_labeled(line.trend) for line in view.overheads],
        "steps": [{**asdict(step), "command": history.command(view, step)} for step in view.steps],
        "ns": {
            case: [None if math.isnan(ns) else ns for ns in timeline.ns[case].round(2).tolist()]
            for case in cases
        },
        "records": {case: timeline.records[case].tolist() for case in cases},
    }
