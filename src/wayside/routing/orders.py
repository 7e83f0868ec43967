"""The queue orders in which a node sends and evicts message copies."""

from typing import Literal, TypeAlias

QueueOrder: TypeAlias = Literal[
    "random", "fifo", "lifo", "oldest", "youngest", "smallest", "largest", "fewest-hops", "most-hops"
]
DropPolicy: TypeAlias = Literal[QueueOrder, "router"]
