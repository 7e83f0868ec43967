"""Trains the DIEN-DeepFM model on the request history, and scores items with it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from wayside.caching.features import FeatureView
from wayside.caching.predictors.dien_layers import compute_next_item_loss
from wayside.caching.predictors.dien_model import DienDeepFmModel
from wayside.caching.predictors.dien_parameters import DienParameters
from wayside.caching.predictors.history import USER_COLUMN, RequestHistory
from wayside.core.arrays import Array, IntArray

_SCORING_CHUNK_ELEMENTS = 60_000  # (user, item) pairs × features that fit in the CPU cache in the AUGRU.


class DienTrainer:
    """Owns a `DienDeepFmModel` and its AdamW optimizer."""

    def __init__(
        self,
        settings: DienParameters,
        history: RequestHistory,
        features: FeatureView,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._history, self._features, self._rng = settings, history, features, rng
        self._profiles, self._synchronized_length = torch.zeros((0, 3), dtype=torch.long), 0
        # Drawn row by row from a separate generator, so that the catalogue size affects no other weight.
        initial_embeddings = np.random.default_rng(rng.integers(1 << 62)).normal(
            0, 0.05, (len(history.request_count_by_item), settings.embedding)
        )
        feature_widths = [features.genres.shape[1], features.topics.shape[1] if settings.topics else 1, 1]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed := int(rng.integers(1 << 62)))
            architecture = (
                settings.has_interest_evolution,
                settings.has_factorization_machine,
                settings.hidden,
            )
            self.model = DienDeepFmModel(
                initial_embeddings, feature_widths, features.profile_value_count, *architecture
            )
        self._dropout_generator = torch.Generator().manual_seed(seed)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def train_batch(self, requests: IntArray) -> None:
        """Take one optimizer step on `requests`, which are row indices of the history's log."""
        settings, model, item_count = self._settings, self.model, self._synchronize_features()
        window = self._history.get_item_windows(requests, settings.steps + 1)
        negatives = self._rng.integers(item_count, size=(len(requests), settings.negatives))
        contrasts = self._rng.integers(item_count, size=settings.contrasts if model.interest_network else 0)
        # Encode each distinct item only once.
        item_arrays = window[:, :-1].T.clip(0), np.column_stack([window[:, -1], negatives]), contrasts
        is_used = np.zeros(item_count, np.bool_)
        for items in item_arrays:
            is_used[items] = True
        history_indices, candidates, contrast_indices = (
            torch.from_numpy((np.cumsum(is_used) - 1)[items]) for items in item_arrays
        )
        item_encodings, is_valid = (
            model.encode_items(model.embed_item_fields(torch.from_numpy(np.flatnonzero(is_used)))),
            torch.from_numpy(window[:, :-1].T >= 0),
        )
        item_embeddings = item_encodings[:, : settings.embedding].contiguous()
        history = embedding(history_indices, item_embeddings)
        states = model.encode_history(self._apply_dropout(history), is_valid)
        users = model.encode_users(self._profiles[self._history.log[requests, USER_COLUMN]], states)
        scores = model(users, states, is_valid, embedding(candidates, item_encodings).mT)
        # Exclude the sampled negatives that the user has already requested.
        is_requested = self._history.get_requested_mask_up_to(requests)
        is_excluded = np.column_stack(
            [np.zeros(len(requests), np.bool_), np.take_along_axis(is_requested, negatives, 1)]
        )
        loss = cross_entropy(
            scores - 1e4 * torch.from_numpy(is_excluded), torch.zeros(len(requests), dtype=torch.long)
        )
        if model.interest_network and is_valid.any():
            next_items = torch.cat([history[1:], item_embeddings[candidates[:, 0]][None]])
            loss = loss + settings.auxiliary * compute_next_item_loss(
                states,
                next_items,
                item_embeddings[contrast_indices],
                is_valid,
                torch.from_numpy(is_requested[:, contrasts]),
            )
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    @torch.no_grad()
    def compute_logits(self, users: IntArray) -> Array:
        """Return the logits of each user's next request, shape (len(users), items seen so far)."""
        model, size = self.model, self._settings.embedding
        item_encodings = model.encode_items(
            model.embed_item_fields(torch.arange(self._synchronize_features()))
        )
        window = torch.from_numpy(
            self._history.get_item_windows(self._history.last_request_by_user[users], self._settings.steps).T
        )
        states, item_columns = (
            model.encode_history(item_encodings[:, :size][window.clamp(min=0)], window >= 0),
            item_encodings.T.contiguous(),
        )
        user_encodings, is_valid = model.encode_users(self._profiles[users], states), window >= 0
        scores, chunk_size = (
            torch.empty(len(users), len(item_encodings)),
            max(
                1,
                _SCORING_CHUNK_ELEMENTS
                * (1 if model.interest_network else 4)
                // (len(item_encodings) * size),
            ),
        )
        for first in range(0, len(users), chunk_size):
            rows = slice(first, first + chunk_size)
            items = item_columns.expand(min(chunk_size, len(users) - first), -1, -1)
            scores[rows] = model.forward(user_encodings[rows], states[:, rows], is_valid[:, rows], items)
        return scores.numpy()

    def _synchronize_features(self) -> int:
        """Copy the current features and request counts into the model. Return the count of items seen."""
        history, features = self._history, self._features
        if self._synchronized_length != history.request_count:
            self._synchronized_length, self._profiles = (
                history.request_count,
                torch.from_numpy(features.profiles),
            )
            counts = history.request_count_by_item[: history.items]
            topics = features.topics if self._settings.topics else np.zeros((history.items, 1))
            popularity = np.log1p(counts) - np.log1p(counts.mean())
            item_features = np.column_stack(
                [features.genres[: history.items], topics[: history.items], popularity]
            )
            self.model.item_features[: history.items] = torch.from_numpy(item_features)
        return history.items

    def _apply_dropout(self, history: Tensor) -> Tensor:
        keep_probability = 1 - self._settings.dropout
        return (
            history
            * (
                (torch.rand(history.shape, generator=self._dropout_generator) < keep_probability)
                / keep_probability
            )
            if keep_probability < 1
            else history
        )
