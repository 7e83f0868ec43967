"""Collaborative filtering by cosine similarity on the binary user-item matrix."""

import numpy as np

from wayside.caching.predictors.predictor import Predictor
from wayside.core.arrays import FloatArray, IntArray
from wayside.core.settings import Count


class ItemCf(Predictor):
    """Score items by their cosine similarity to the items that the user has requested."""

    plans_during_warmup = False

    def scores(self, users: IntArray) -> FloatArray:
        """Return each item's summed similarity to each user's items, with repeats discounted."""
        matrix = self.history.build_user_item_matrix()
        scale = 1 / np.sqrt(matrix.sum(axis=0))
        affinity = matrix.T @ (matrix @ (matrix[users].toarray() * scale).T)
        return self.discount_repeats(affinity.T * scale, users)


class UserCf(Predictor):
    """Score items by the requests of the most similar users.

    An item's score is the sum of the cosine similarities of those of the `peers` nearest users who requested
    it.
    """

    plans_during_warmup = False
    peers: Count = 30

    def scores(self, users: IntArray) -> FloatArray:
        """Return the similarity-weighted requests of each user's peers, with repeats discounted."""
        matrix = self.history.build_user_item_matrix()
        similarity = (matrix @ matrix[users].toarray().T) / np.sqrt(matrix.sum(axis=1))[:, None]
        similarity[users, np.arange(len(users))] = 0
        similarity[similarity < np.sort(similarity, axis=0)[-min(self.peers, len(similarity))]] = 0
        return self.discount_repeats((matrix.T @ similarity).T, users)
