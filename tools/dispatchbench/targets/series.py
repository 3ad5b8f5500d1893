"""Resolving `A..B`, or a base with several heads, to the pairs of targets to compare."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ..base.errors import InputError
from ..base.text import code
from .resolve import WORKTREE, Resolver, Target

# A longer range is more likely a wrong base than a stack under review.
MOST_COMPARISONS = 30


def is_series(first: str, heads: Sequence[str]) -> bool:
    """No ref has two dots in a row, and the path of an environment has them beside a slash."""
    has_dots = ".." in first and not any(each in first for each in ("...", "../", "/.."))
    return len(heads) > 1 or (has_dots and first != "..")


def pairs_of(resolver: Resolver, first: str, heads: Sequence[str]) -> list[tuple[Target, Target]]:
    """Return each base and head, oldest first, once all of them are known to be comparable."""
    if not is_series(first, ()):
        _check_length(len(heads), "heads")
        pairs = [resolver.resolve_pair(first, head) for head in heads]
    elif heads:
        raise InputError(f"{code(first)} is a range of commits, so it takes no other HEAD.")
    else:
        pairs = list(pairwise(_stack(resolver, first)))
    for pair in pairs:
        resolver.check_comparable(*pair)
    return pairs


def _stack(resolver: Resolver, name: str) -> list[Target]:
    base, head = resolver.resolve_pair(name.replace("..", "...", 1), None)
    resolver.check_repository(base, head)
    checkout = resolver.checkout
    assert checkout is not None
    tip = checkout.commit("HEAD") if head.name == WORKTREE else head.id
    line = checkout.line_between(base.id, tip)
    _check_length(len(line), f"commits in {code(name)}")
    commits = [Target(commit[:12], commit, "commit") for commit in line]
    if head.kind == "worktree" and resolver.tree(head)[0] != checkout.tree(tip):
        commits.append(head)
    if not commits:
        raise InputError(f"There is no commit in {code(name)}. Give the older commit first.")
    return [replace(base, name=base.id[:12]), *commits]


def _check_length(number: int, what: str) -> None:
    if number > MOST_COMPARISONS:
        raise InputError(
            f"There are {number} {what}, and one run compares at most {MOST_COMPARISONS}. To find "
            "one commit among many, use `dispatchbench bisect`."
        )
