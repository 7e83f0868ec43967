"""Two-by-two max pooling on the CPU, without PyTorch's large table of indices."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from wayside.core.arrays import Array
from wayside.core.jit.kernels import jit_kernel


def is_cpu_2x2_pooling(
    images: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    *positional_flags: bool,
    **keyword_flags: bool,
) -> bool:
    """Return whether `MaxPool2x2` can replace a call of `max_pool2d` with these arguments."""
    is_2x2 = all(size in (2, (2, 2)) for size in (kernel_size, stride or 2))
    has_even_size = images.shape[2] % 2 == images.shape[3] % 2 == 0
    return (
        images.is_cpu
        and is_2x2
        and has_even_size
        and (padding, dilation) == (0, 1)
        and not any([*positional_flags, *keyword_flags.values()])
    )


class MaxPool2x2(Function):
    """2×2 max pooling of stride 2 that stores one byte per output for the backward pass."""

    @staticmethod
    def forward(context: Any, images: Tensor) -> Tensor:
        """Pool `images`, shape (samples, channels, height, width), to half their height and width."""
        pixels = images.permute(0, 2, 3, 1).contiguous()
        sample_count, height, width, channel_count = pixels.shape
        pooled = pixels.new_empty((sample_count, height // 2, width // 2, channel_count))
        context.argmax = torch.empty_like(pooled, dtype=torch.uint8)
        _pool_windows(
            _view_as_windows(pixels), pooled.flatten(0, 1).numpy(), context.argmax.flatten(0, 1).numpy()
        )
        return pooled.permute(0, 3, 1, 2).detach()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        """Route each output's gradient to the pixel that was the maximum of its window."""
        pooled = gradients[0].permute(0, 2, 3, 1).contiguous()
        sample_count, height, width, channel_count = pooled.shape
        pixels = pooled.new_empty((sample_count, 2 * height, 2 * width, channel_count))
        _unpool_windows(
            _view_as_windows(pixels), pooled.flatten(0, 1).numpy(), context.argmax.flatten(0, 1).numpy()
        )
        return pixels.permute(0, 3, 1, 2)


def _view_as_windows(pixels: Tensor) -> Array:
    """View channels-last `pixels` with shape (samples × height / 2, 2, width / 2, 2, channels)."""
    return pixels.view(-1, 2, pixels.shape[2] // 2, 2, pixels.shape[3]).numpy()


@jit_kernel
def _pool_windows(pixels: Array, pooled: Array, argmax: Array) -> None:
    """Write each window's maximum and its index, 0 to 3. Ties go to the first, as in PyTorch."""
    for row in range(len(pooled)):
        for column in range(pooled.shape[1]):
            for channel in range(pooled.shape[2]):
                top_left, top_right = pixels[row, 0, column, 0, channel], pixels[row, 0, column, 1, channel]
                bottom_left, bottom_right = (
                    pixels[row, 1, column, 0, channel],
                    pixels[row, 1, column, 1, channel],
                )
                top_max, bottom_max = (
                    top_right if top_right > top_left else top_left,
                    bottom_right if bottom_right > bottom_left else bottom_left,
                )
                pooled[row, column, channel] = bottom_max if bottom_max > top_max else top_max
                argmax[row, column, channel] = (
                    2 + (bottom_right > bottom_left) if bottom_max > top_max else 0 + (top_right > top_left)
                )


@jit_kernel
def _unpool_windows(pixels: Array, pooled: Array, argmax: Array) -> None:
    for row in range(len(pooled)):
        for column in range(pooled.shape[1]):
            for corner in range(4):
                for channel in range(pooled.shape[2]):
                    is_max = argmax[row, column, channel] == corner
                    pixels[row, corner >> 1, column, corner & 1, channel] = pooled[
                        row, column, channel
                    ] * np.float32(is_max)
