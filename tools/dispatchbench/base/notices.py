"""Warnings as data, so that they reach every output format."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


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
