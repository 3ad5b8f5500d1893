"""Quantiles of Student's t distribution, for integer degrees of freedom.

SciPy has them, but depending on it would install it into the environment that is measured.
"""

import math
from functools import cache


@cache
def t_quantile(risk: float, degrees: int) -> float:
    """Return the value that t exceeds with a chance of ``risk``, which must be under one half."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _tail(angle, degrees) > risk else (low, angle)
    return math.sqrt(degrees) * math.tan(high)


def _tail(angle: float, degrees: int) -> float:
    """Return the chance that t exceeds sqrt(degrees) * tan(angle), using its finite series."""
    sine, cosine, odd = math.sin(angle), math.cos(angle), degrees % 2
    term, series = cosine**odd, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    within = (angle + sine * series) * 2 / math.pi if odd else sine * series
    return (1 - within) / 2
