"""Two profiles as one call tree, for drawing."""

from __future__ import annotations

from dataclasses import dataclass, field

from .model import Profile


@dataclass
class Node:
    """Each weight is a pair: the base's, then the head's."""

    name: str
    own: list[float] = field(default_factory=lambda: [0, 0])
    inclusive: list[float] = field(default_factory=lambda: [0, 0])
    children: dict[str, Node] = field(default_factory=dict)

    @property
    def self_change(self) -> float:
        return self.own[1] - self.own[0]


def call_tree(base: Profile, head: Profile) -> Node:
    root = Node("all")
    for side, profile in enumerate((base, head)):
        for stack, weight in profile.stacks.items():
            node = root
            node.inclusive[side] += weight
            for name in stack:
                if name not in node.children:
                    node.children[name] = Node(name)
                node = node.children[name]
                node.inclusive[side] += weight
            node.own[side] += weight
    return root
