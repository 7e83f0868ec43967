"""The network of DIEN, DeepFM and DIEN-DeepFM. User-only and item-only terms are computed once."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from wayside.caching.predictors.dien_layers import InterestNetwork
from wayside.core.arrays import Array

_ITEM_FIELD_COUNT, _USER_FIELD_COUNT = 4, 4


class DienDeepFmModel(nn.Module):
    """Scores (user, item) pairs with an MLP, and optionally a factorisation machine and an interest network.

    The user fields are gender, age, occupation and history. The item fields are id, genres, topics and
    request count.
    """

    def __init__(
        self,
        initial_embeddings: Array,
        feature_widths: list[int],
        profile_value_count: int,
        has_interest_evolution: bool,
        has_factorization_machine: bool,
        hidden_widths: list[int],
    ) -> None:
        super().__init__()
        size, self.has_factorization_machine = initial_embeddings.shape[1], has_factorization_machine
        self.id_embeddings, self.profile_embeddings = (
            nn.Parameter(torch.tensor(initial_embeddings, dtype=torch.float32)),
            nn.Parameter(0.01 * torch.randn(profile_value_count, size)),
        )
        self.item_features, self._feature_widths = (
            torch.zeros((len(initial_embeddings), sum(feature_widths))),
            feature_widths,
        )
        """One row per item: genres, topics and request count, with the widths `feature_widths`."""
        self.feature_projections = nn.ParameterList(
            0.01 * torch.randn(width, size) for width in self._feature_widths
        )
        self.interest_network = InterestNetwork(size) if has_interest_evolution else None
        self.user_projection, self.item_projection = (
            nn.Linear(_USER_FIELD_COUNT * size, hidden_widths[0]),
            nn.Linear(_ITEM_FIELD_COUNT * size, hidden_widths[0] + 1),
        )
        self.interest_projection = nn.Linear(2 * size, hidden_widths[0], bias=False)
        self.mlp_layers = nn.ModuleList(
            nn.Linear(*shape) for shape in zip(hidden_widths, [*hidden_widths[1:], 1], strict=True)
        )

    def embed_item_fields(self, items: Tensor) -> Tensor:
        """Return the field embeddings of `items`, shape (items, 4, embedding)."""
        features = self.item_features[items].split(self._feature_widths, 1)
        return torch.stack(
            [embedding(items, self.id_embeddings), *map(torch.mm, features, self.feature_projections)], 1
        )

    def encode_items(self, fields: Tensor) -> Tensor:
        """Return one row per item: its summed embedding, its first hidden layer term and its score term."""
        hidden, linear = self.item_projection(fields.flatten(1)).tensor_split([-1], 1)
        return torch.cat(
            [
                fields.sum(1),
                hidden,
                linear + _sum_pairwise_products(fields) if self.has_factorization_machine else linear,
            ],
            1,
        )

    def encode_history(self, history: Tensor, is_valid: Tensor) -> Tensor:
        """Return the GRU states of `history`, both of shape (steps, users, embedding).

        Without an interest network, return one step: the sum of the valid steps over the square root of their
        count.
        """
        history = history * is_valid[..., None]
        if self.interest_network:
            return self.interest_network.extract_interests(history)
        return history.sum(0, keepdim=True) / is_valid.sum(0).clamp(min=1).sqrt()[:, None]

    def encode_users(self, profiles: Tensor, states: Tensor) -> Tensor:
        """Return one row per user, with the same three parts as `encode_items`."""
        fields = torch.cat([embedding(profiles, self.profile_embeddings), states[-1, :, None]], 1)
        return torch.cat(
            [
                fields.sum(1),
                self.user_projection(fields.flatten(1)),
                _sum_pairwise_products(fields) * self.has_factorization_machine,
            ],
            1,
        )

    def forward(self, users: Tensor, states: Tensor, is_valid: Tensor, items: Tensor) -> Tensor:
        """Return the logits, shape (users, candidates).

        `users` comes from `encode_users`. `items` has the rows of `encode_items`, shape (users, width,
        candidates).
        """
        part_widths = [size := self.id_embeddings.shape[1], self.user_projection.out_features, 1]
        (user, user_hidden, user_score), (candidates, hidden, scores) = (
            users[..., None].split(part_widths, 1),
            items.split(part_widths, 1),
        )
        hidden, scores, interaction_vectors = hidden + user_hidden, scores + user_score, candidates
        if self.interest_network:
            interest = self.interest_network.evolve_interests(states, is_valid, candidates)
            interest_features = torch.cat([interest, interest * candidates], 1)
            hidden, interaction_vectors = (
                hidden + _apply_linear(self.interest_projection, interest_features),
                candidates + interest,
            )
            scores = (
                scores + interest_features[:, size:].sum(1, keepdim=True) * self.has_factorization_machine
            )
        if self.has_factorization_machine:
            scores = torch.baddbmm(scores, user.mT, interaction_vectors)
        for layer in self.mlp_layers:
            hidden = _apply_linear(layer, hidden.relu() if hidden.requires_grad else hidden.relu_())
        return torch.add(scores, hidden)[:, 0]


def _apply_linear(layer: Any, columns: Tensor) -> Tensor:
    """Apply the linear `layer` along axis 1 of `columns`, shape (users, features, candidates)."""
    if columns.shape[2] < len(columns):  # Many small products are slower than one large one.
        rows: Tensor = layer(columns.mT.flatten(0, 1))
        return rows.view(len(columns), -1, rows.shape[1]).mT
    weights = layer.weight.expand(len(columns), -1, -1)
    return (
        torch.bmm(weights, columns)
        if layer.bias is None
        else torch.bmm(weights, columns).add_(layer.bias[:, None])
    )


def _sum_pairwise_products(fields: Tensor) -> Tensor:
    """Return the factorisation machine's sum of dot products over all pairs of fields."""
    return (fields.sum(1).square().sum(1, keepdim=True) - fields.square().sum((1, 2))[:, None]) / 2
