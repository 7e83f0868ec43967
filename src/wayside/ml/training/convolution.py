"""A grouped convolution whose backward pass skips the zeros of its gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn.functional import conv2d

from wayside.core.jit.simd import create_row_type
from wayside.ml.training.sparse_products import add_filter_gradients, add_image_gradients


class SparseConvolution(Function):
    """A convolution of stride 1 without padding, with one channel group per vehicle."""

    @staticmethod
    def forward(
        context: Any, images: Tensor, weights: Tensor, bias: Tensor | None, vehicle_count: int
    ) -> Tensor:
        """Convolve `images`, shape (samples, vehicles × channels, height, width)."""
        context.save_for_backward(images)
        context.weights, context.vehicle_count = weights, vehicle_count
        return conv2d(images, weights, bias, groups=vehicle_count)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """Return the image, filter and bias gradients, by sparse kernels if the output gradient is sparse."""
        (images,), weights, vehicle_count, needs_gradient = (
            context.saved_tensors,
            context.weights,
            context.vehicle_count,
            context.needs_input_grad,
        )
        if not is_sparse_on_cpu(gradients[0][:1]):
            options = [len(weights)], [1, 1], [0, 0], [1, 1], False, [0, 0], vehicle_count, needs_gradient[:3]
            return *torch.ops.aten.convolution_backward(gradients[0], images, weights, *options), None
        gradient, images_by_vehicle = (
            _split_by_vehicle(gradients[0], vehicle_count),
            _split_by_vehicle(images, vehicle_count),
        )
        filters = weights.detach().unflatten(0, (vehicle_count, -1)).permute(0, 1, 3, 4, 2).contiguous()
        filter_gradient, image_gradient, row_type = (
            torch.zeros_like(filters),
            None,
            create_row_type(filters[0, 0, 0].numel()),
        )
        add_filter_gradients(row_type, gradient.numpy(), images_by_vehicle.numpy(), filter_gradient.numpy())
        if needs_gradient[0]:
            image_gradient_by_vehicle = torch.zeros_like(images_by_vehicle)
            add_image_gradients(
                row_type, gradient.numpy(), filters.numpy(), image_gradient_by_vehicle.numpy()
            )
            image_gradient = (
                image_gradient_by_vehicle.permute(1, 2, 3, 0, 4).contiguous().flatten(3).permute(0, 3, 1, 2)
            )
        bias_gradient = gradients[0].sum((0, 2, 3)) if needs_gradient[2] else None
        return image_gradient, filter_gradient.flatten(0, 1).permute(0, 3, 1, 2), bias_gradient, None


def _split_by_vehicle(grouped: Tensor, vehicle_count: int) -> Tensor:
    """Return a contiguous tensor of shape (vehicles, samples, height, width, channels)."""
    by_vehicle: Tensor = grouped.detach().unflatten(1, (vehicle_count, -1))
    return by_vehicle.permute(1, 0, 3, 4, 2).contiguous()


def is_sparse_on_cpu(sample: Tensor) -> bool:
    """Return whether `sample` is on the CPU and under 35% of its entries are non-zero."""
    return sample.is_cpu and int(sample.count_nonzero()) < 0.35 * sample.numel()
