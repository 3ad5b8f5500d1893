"""Warnings as data, so that they reach every output format."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from .json_files import field_of


@dataclass(frozen=True)
class Notice:
    """Any text from the user in ``message`` or ``remedy`` must be quoted with ``text.code``."""

    code: str
    message: str
    remedy: str
    level: Literal["warning", "note"] = "warning"

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


def to_json(notices: Iterable[Notice]) -> dict[str, list[dict[str, str]]]:
    lists: dict[str, list[dict[str, str]]] = {"warnings": [], "notes": []}
    for notice in notices:
        fields = {"code": notice.code, "message": notice.message, "remedy": notice.remedy}
        lists[f"{notice.level}s"].append(fields)
    return lists


def from_json(document: dict[str, Any]) -> tuple[Notice, ...]:
    warnings, notes = (field_of(document, name, list[Notice]) for name in ("warnings", "notes"))
    return (*warnings, *(replace(notice, level="note") for notice in notes))
