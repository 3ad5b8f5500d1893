"""Formatting numbers for reports."""

UNKNOWN = "-"


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def signed(value: float | None) -> str:
    return UNKNOWN if value is None else f"{round(value):+,}"


def percent(change: float | None, base: float | None) -> str:
    return UNKNOWN if change is None or not base else f"{change / base:+.1%}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if abs(seconds) >= 1 else (1e3, "ms")
    return f"{weight(seconds * scale)} {unit}"


def weight(value: float, sign: str = "") -> str:
    """Format a profile's weight, which may be a count, a fractional count or a time."""
    if abs(value) >= 100 or value == round(value):
        return f"{round(value):{sign},}" if value else "0"
    return f"{value:{sign}.3g}"
