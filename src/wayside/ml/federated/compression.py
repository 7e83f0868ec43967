"""Update compression: top-k sparsification and quantization, with optional error feedback."""

import math

import numpy as np

from wayside.core.arrays import Array
from wayside.ml.settings import CompressionSettings


class UpdateCompressor:
    """Compresses updates of `parameter_count` entries, and stores each vehicle's residual error."""

    def __init__(self, settings: CompressionSettings, parameter_count: int) -> None:
        self._settings, self._parameter_count = settings, parameter_count
        self._top_count = math.ceil(settings.top_k * parameter_count)
        self._residuals: dict[int, Array] = {}

    @property
    def compressed_bytes(self) -> int:
        """The size of an update in bytes: values, a scale if quantized, and indices or a mask if smaller."""
        bits, top_count = self._settings.bits, self._top_count
        index_bits = (
            min(top_count * (self._parameter_count - 1).bit_length(), self._parameter_count)
            if top_count < self._parameter_count
            else 0
        )
        return math.ceil((top_count * bits + index_bits) / 8) + 4 * (bits < 32)

    def compress_update(self, vehicle: int, change: Array, rng: np.random.Generator) -> Array:
        """Return the update as the server decodes it, dense and with the shape of `change`.

        With error feedback, the residual is added to the next update of `vehicle`.
        """
        change = change + self._residuals.get(vehicle, 0)
        top_indices = np.argpartition(np.abs(change), -self._top_count)[-self._top_count :]
        compressed = np.zeros_like(change)
        compressed[top_indices] = self._quantize_values(change[top_indices], rng)
        if self._settings.error_feedback:
            self._residuals[vehicle] = change - compressed
        return compressed

    def _quantize_values(self, values: Array, rng: np.random.Generator) -> Array:
        step = np.abs(values).max() / (2 ** (self._settings.bits - 1) - 1)
        if self._settings.bits == 32 or not step > 0:
            return values
        # Stochastic rounding is unbiased, but its larger error could diverge under error feedback.
        rounding_offset = 0.5 if self._settings.error_feedback else rng.random(len(values))
        return np.asarray(np.floor(values / step + rounding_offset) * step)
