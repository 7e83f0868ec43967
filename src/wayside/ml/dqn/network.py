"""A dueling Q network in NumPy. At this size PyTorch's overhead is more than the arithmetic."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wayside.core.arrays import Array


class QNetwork:
    """A shared trunk, then a state-value head and an advantage head with `head_width` hidden units each.

    A layer is a matrix with one row per input and a last row for the bias. All layers are views of the flat
    vector `weights`.
    """

    def __init__(
        self,
        state_size: int,
        action_count: int,
        trunk_widths: Sequence[int],
        head_width: int,
        rng: np.random.Generator,
    ) -> None:
        widths = [state_size, *trunk_widths, *([2 * head_width] if head_width else []), 1 + action_count]
        shapes = [(input_width + 1, output_width) for input_width, output_width in pairwise(widths)]
        self.weights = np.concatenate(
            [
                rng.uniform(-1, 1, row_count * column_count) / np.sqrt(row_count)
                for row_count, column_count in shapes
            ],
            dtype=np.float32,
        )
        self.gradient = np.zeros_like(self.weights)
        self._layers, self._gradients = (
            _split_into_views(self.weights, shapes),
            _split_into_views(self.gradient, shapes),
        )
        # The two heads are one layer, masked so that each reads its own half of the preceding units.
        self._head_mask = np.ones(shapes[-1], np.float32)
        self._head_mask[:head_width, 1:] = self._head_mask[head_width : 2 * head_width, 0] = 0
        self._layers[-1] *= self._head_mask
        self._dueling_matrix = np.vstack(
            [np.ones(action_count), np.eye(action_count) - 1 / action_count]
        ).astype(np.float32)
        self._layer_inputs: list[Array] = []

    def forward(self, states: Array) -> Array:
        """Return Q = value + advantage − mean advantage, shape (states, actions)."""
        self._layer_inputs = []
        for layer in self._layers:
            self._layer_inputs.append(np.maximum(states, 0, out=states) if self._layer_inputs else states)
            states = states @ layer[:-1]
            states += layer[-1]
        return np.asarray(states @ self._dueling_matrix)

    def backward(self, q_gradient: Array) -> None:
        """Fill `gradient` by backpropagating `q_gradient`, the gradient of the last `forward` result."""
        output_gradient = q_gradient @ self._dueling_matrix.T
        for layer_index in reversed(range(len(self._layers))):
            inputs, gradient = self._layer_inputs[layer_index], self._gradients[layer_index]
            np.matmul(inputs.T, output_gradient, out=gradient[:-1])
            gradient[-1] = output_gradient.sum(axis=0)
            if layer_index:
                output_gradient = (output_gradient @ self._layers[layer_index][:-1].T) * (inputs > 0)
        self._gradients[-1] *= self._head_mask


def _split_into_views(vector: Array, shapes: Sequence[tuple[int, int]]) -> list[Array]:
    parts = np.split(vector, np.cumsum([row_count * column_count for row_count, column_count in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
