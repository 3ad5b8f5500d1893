"""Two profiles as one call tree, for drawing."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import count, repeat
from operator import itemgetter

from .model import Profile

# A browser redraws this many nodes without delay, and the deepest stack that py-spy writes fits.
MOST_NODES = 20_000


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
    # In sorted stacks, those below any node are neighbors, so a node is just a range of them.
    # A stack of both sides is listed twice, which is faster than looking it up in each.
    listed = [*base.stacks, *head.stacks]
    ranks = sorted(range(len(listed)), key=listed.__getitem__)
    in_base = [*base.stacks.values(), *repeat(0, len(head.stacks))]
    in_head = [*repeat(0, len(base.stacks)), *head.stacks.values()]
    stacks = list(map(listed.__getitem__, ranks))
    weights = [list(map(side.__getitem__, ranks)) for side in (in_base, in_head)]
    root, order = Node("all", inclusive=[base.total, head.total]), count()
    pending: list[tuple[float, int, int, Node, range, list[float]]] = []

    def expand(node: Node, depth: int, start: int, stop: int) -> None:
        while start < stop and len(stacks[start]) == depth:
            node.own = [node.own[0] + weights[0][start], node.own[1] + weights[1][start]]
            start += 1
        name_of = itemgetter(depth)
        while start < stop:
            end = bisect_right(stacks, stacks[start][depth], start, stop, key=name_of)
            inclusive = [sum(weights[0][start:end]), sum(weights[1][start:end])]
            entry = (-max(inclusive), depth + 1, next(order), node, range(start, end), inclusive)
            heapq.heappush(pending, entry)
            node.cut, start = node.cut + 1, end

    expand(root, 0, 0, len(stacks))
    kept = [root]
    while pending and len(kept) < most_nodes:
        _, depth, _, parent, below, inclusive = heapq.heappop(pending)
        child = Node(stacks[below.start][depth - 1], inclusive=inclusive)
        parent.children.append(child)
        parent.cut -= 1
        kept.append(child)
        expand(child, depth, below.start, below.stop)
    for node in kept:
        node.children.sort(key=lambda child: child.name)
    return root
