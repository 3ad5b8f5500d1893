"""Two profiles as one call tree, for drawing."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from .model import Profile, Stack

# A browser redraws this many nodes without delay, and the deepest stack that py-spy writes fits.
MOST_NODES = 20_000

_Sample = tuple[Stack, int, float]
"""A stack, its side, and its weight."""


@dataclass
class Node:
    """Each weight is a pair: the base's, then the head's."""

    name: str
    own: list[float] = field(default_factory=lambda: [0, 0])
    inclusive: list[float] = field(default_factory=lambda: [0, 0])
    children: list[Node] = field(default_factory=list)
    """The children are sorted by name."""
    cut: int = 0
    """The number of children that were omitted because of the node limit."""


def call_tree(base: Profile, head: Profile, most_nodes: int = MOST_NODES) -> Node:
    """Build only the widest ``most_nodes`` nodes. Inclusive weights still cover omitted nodes."""
    root, order = Node("all", inclusive=[base.total, head.total]), count()
    pending: list[tuple[float, int, int, Node, Node, list[_Sample]]] = []

    def expand(node: Node, depth: int, samples: list[_Sample]) -> None:
        groups: dict[str, list[_Sample]] = defaultdict(list)
        for sample in samples:
            if len(stack := sample[0]) == depth:
                node.own[sample[1]] += sample[2]
            else:
                groups[stack[depth]].append(sample)
        node.cut = len(groups)
        for name, group in sorted(groups.items()):
            child = Node(name)
            for _, side, weight in group:
                child.inclusive[side] += weight
            entry = (-max(child.inclusive), depth + 1, next(order), node, child, group)
            heapq.heappush(pending, entry)

    sides = enumerate((base, head))
    expand(root, 0, [(s, side, w) for side, profile in sides for s, w in profile.stacks.items()])
    kept = [root]
    while pending and len(kept) < most_nodes:
        _, depth, _, parent, child, samples = heapq.heappop(pending)
        parent.children.append(child)
        parent.cut -= 1
        kept.append(child)
        expand(child, depth, samples)
    for node in kept:
        node.children.sort(key=lambda child: child.name)
    return root
