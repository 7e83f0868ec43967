"""The Rendezvous router."""

from typing import Annotated

from pydantic import Field

from wayside.core.jit.bitsets import has_bit, set_bit
from wayside.routing.history import History
from wayside.routing.routers.rendezvous.training import train_model
from wayside.routing.routers.rendezvous.utility_model import ReplicationUtilityModel


class Rendezvous(ReplicationUtilityModel):
    """Replicate only if the predicted gain in delivery probability exceeds `copy_cost`.

    The gain model is trained on counterfactual replays of the warm-up (see `training`).
    """

    copy_cost: Annotated[float, Field(gt=0, lt=1)] = 0.01
    acknowledge: bool | None = True

    def import_dependencies(self) -> None:
        """Import scikit-learn, which training uses."""
        import sklearn.neural_network  # noqa: F401

    def setup(self) -> None:
        """Allocate the tables, and mark the router as untrained."""
        super().setup()
        self.is_trained = False

    def train(self, history: History) -> None:
        """Load the model for `history` from the disk cache, or train it."""
        self.set_model(history.load_or_train_model(["rendezvous"], lambda: train_model(history)))
        self.is_trained = True

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether the predicted gain exceeds `copy_cost`; always False before training.

        A rejection is cached until the two nodes next meet.
        """
        if not self.is_trained or has_bit(self.rejected_peers[node], message, peer):
            return False
        self.compute_features(node, peer, message)
        if self.predict_gain() > self.copy_cost:
            return True
        set_bit(self.rejected_peers[node], message, peer)
        return False
