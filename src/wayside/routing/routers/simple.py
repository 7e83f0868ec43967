"""Routers that keep no contact history."""

import numpy as np

from wayside.routing.interface import Router


class Direct(Router):
    """Keep each message at its source until the source meets the destination."""

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Never relay."""
        return False


class FirstContact(Router):
    """Forward the only copy to the first neighbour that has not yet carried it."""

    def setup(self) -> None:
        """Allocate the table of previous carriers."""
        self.has_carried = self.per_copy(np.bool_)

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether `peer` has not yet carried `message`."""
        return not self.has_carried[peer, message]

    def keeps_copy(self, node: int, peer: int, message: int) -> bool:
        """Record `node` as a previous carrier, and drop its copy."""
        self.has_carried[node, message] = True
        return False


class Epidemic(Router):
    """Copy every message to every neighbour that lacks it."""
