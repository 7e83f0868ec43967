"""DIEN's two layers: extracting interests from a history, and evolving them towards a candidate."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


class InterestNetwork(nn.Module):
    """DIEN's GRU and attention-gated GRU (AUGRU). The GRU runs per history, the AUGRU per candidate."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.extractor = nn.GRU(size, size)
        self.attention = nn.Linear(size, size, bias=False)
        self.input_projection, self.state_projection = (
            nn.Linear(size, 3 * size),
            nn.Linear(size, 3 * size, bias=False),
        )

    def extract_interests(self, history: Tensor) -> Tensor:
        """Return the GRU's states for `history`. Both have shape (steps, users, features)."""
        states: Tensor = self.extractor(history)[0]
        return states

    def evolve_interests(self, states: Tensor, is_valid: Tensor, candidates: Tensor) -> Tensor:
        """Return the final AUGRU state for each candidate, shape (users, features, candidates).

        `candidates` has the same shape; that axis is last so that the contiguous rows are long. `states` has
        shape (steps, users, features). `is_valid`, shape (steps, users), is false for padding.
        """
        affinity = torch.bmm(self.attention(states).transpose(0, 1), candidates)
        attention_weights = (affinity - 1e4 * ~is_valid.T[:, :, None]).softmax(1)
        projected_inputs, attention_weights = (
            self.input_projection(states)[..., None],
            attention_weights.transpose(0, 1)[:, :, None],
        )
        user_count, size, candidate_count = candidates.shape
        if candidate_count > user_count:
            return self._run_augru(projected_inputs, attention_weights)
        # With few candidates the rows would be short, so all users are concatenated into one row.
        projected_inputs = (
            projected_inputs.permute(0, 2, 3, 1)
            .expand(-1, -1, candidate_count, -1)
            .reshape(len(projected_inputs), 1, 3 * size, -1)
        )
        attention_weights = attention_weights.permute(0, 2, 3, 1).reshape(len(attention_weights), 1, 1, -1)
        return (
            self._run_augru(projected_inputs, attention_weights)
            .view(size, candidate_count, user_count)
            .permute(2, 0, 1)
        )

    def _run_augru(self, projected_inputs: Tensor, attention_weights: Tensor) -> Tensor:
        size, weights = (
            self.state_projection.in_features,
            self.state_projection.weight.expand(attention_weights.shape[1], -1, -1),
        )
        interest = attention_weights.new_zeros((attention_weights.shape[1], size, attention_weights.shape[3]))
        gate_inputs, proposal_inputs = (part.unbind() for part in projected_inputs.split([2 * size, size], 2))
        gate_weights, proposal_weights = weights.split([2 * size, size], 1)
        for gate_input, proposal_input, attention_weight in zip(
            gate_inputs, proposal_inputs, attention_weights.unbind(), strict=True
        ):
            reset, update = torch.baddbmm(gate_input, gate_weights, interest).sigmoid_().chunk(2, 1)
            # tanh(x) is 2 sigmoid(2x) − 1, which is several times faster; the weights absorb the inner 2.
            proposal_sigmoid = torch.addcmul(
                proposal_input, reset, torch.bmm(proposal_weights, interest)
            ).sigmoid_()
            interest = torch.lerp(
                interest, torch.add(_MINUS_ONE, proposal_sigmoid, alpha=2), update * attention_weight
            )
        return interest


_MINUS_ONE = torch.tensor(-1.0)


def compute_next_item_loss(
    states: Tensor, next_items: Tensor, negatives: Tensor, is_valid: Tensor, is_requested: Tensor
) -> Tensor:
    """Return DIEN's auxiliary loss: the cross-entropy of each state's next item against `negatives`.

    `states` and `next_items` have shape (steps, users, features). `is_requested`, shape (users, negatives),
    excludes the negatives that the user has requested.
    """
    states, next_items, exclusion_bias = (
        states[is_valid],
        next_items[is_valid],
        -1e4 * is_requested[is_valid.nonzero()[:, 1]],
    )
    scores = torch.cat(
        [(states * next_items).sum(1, keepdim=True), torch.addmm(exclusion_bias, states, negatives.T)], 1
    )
    return cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long))
