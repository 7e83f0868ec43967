"""Products that skip zeros, on the CPU. All arrays are contiguous.

Four pixels in five of a handwritten digit are zero, and so are at least three in four of the gradients that
come back through a pooling layer.
"""

import numpy as np

from wayside.core.arrays import Array
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.simd import add_weighted_rows


@jit_kernel
def add_sparse_products(
    row_type: Array, sparse: Array, dense: Array, out: Array, scale: float, transposed: bool
) -> None:
    """Apply `add_sparse_product` to each vehicle's matrices, indexed by the first axis."""
    for vehicle in range(len(out)):
        add_sparse_product(row_type, sparse[vehicle], dense[vehicle], out[vehicle], scale, transposed)


@jit_helper
def add_sparse_product(
    row_type: Array, sparse: Array, dense: Array, out: Array, scale: float, transposed: bool
) -> None:
    """Compute `out += scale × sparse @ dense`, with `sparse` transposed if `transposed` is true.

    `row_type` is the result of `create_row_type` for the width of `out`.
    """
    offsets, factors = np.empty(len(dense), np.int64), np.empty(len(dense), np.float32)
    for output_row in range(len(out)):
        nonzero_count = np.uint64(0)
        for index in range(len(dense)):
            value = sparse[index, output_row] if transposed else sparse[output_row, index]
            offsets[nonzero_count], factors[nonzero_count] = (
                index * dense.strides[0],
                value * np.float32(scale),
            )
            nonzero_count += np.uint64(value != 0)
        if nonzero_count:
            add_weighted_rows(
                row_type,
                _get_address(out, output_row, 0),
                _get_address(dense, 0, 0),
                offsets,
                factors,
                nonzero_count,
            )


@jit_kernel
def add_filter_gradients(row_type: Array, gradient: Array, images: Array, filter_gradient: Array) -> None:
    """Add the filter gradient of a stride-1 convolution to `filter_gradient`, given the output `gradient`.

    The axes of the tensors are vehicle, sample or filter, row, column and channel.
    """
    vehicle_count, sample_count, height, width, filter_count = gradient.shape
    offsets, factors = np.zeros(4 * height * width, np.int64), np.zeros(4 * height * width, np.float32)
    for vehicle in range(vehicle_count):
        # Four images at a time stay in the L1 cache.
        for first_sample in range(0, sample_count, 4):
            for filter_index in range(filter_count):
                nonzero_count = np.uint64(0)
                for sample in range(first_sample, min(first_sample + 4, sample_count)):
                    for y in range(height):
                        for x in range(width):
                            value = gradient[vehicle, sample, y, x, filter_index]
                            offsets[nonzero_count], factors[nonzero_count] = (
                                _get_pixel_offset(images, sample, y, x),
                                value,
                            )
                            nonzero_count += np.uint64(value != 0)
                for y in range(filter_gradient.shape[2]):
                    output_address = (
                        _get_address(filter_gradient, vehicle, filter_index) + y * filter_gradient.strides[2]
                    )
                    add_weighted_rows(
                        row_type,
                        output_address,
                        _get_address(images, vehicle, 0) + y * images.strides[2],
                        offsets,
                        factors,
                        nonzero_count,
                    )


@jit_kernel
def add_image_gradients(row_type: Array, gradient: Array, filters: Array, image_gradient: Array) -> None:
    """Add the input gradient of a stride-1 convolution to `image_gradient`, given the output `gradient`.

    The axes are those of `add_filter_gradients`.
    """
    vehicle_count, sample_count, height, width, filter_count = gradient.shape
    offsets, factors = np.zeros(filter_count, np.int64), np.zeros(filter_count, np.float32)
    for vehicle in range(vehicle_count):
        # `x` is outside the other loops, since a load that overlaps a recent store stalls the CPU.
        for x in range(width):
            for sample in range(sample_count):
                for y in range(height):
                    nonzero_count = np.uint64(0)
                    for filter_index in range(filter_count):
                        value = gradient[vehicle, sample, y, x, filter_index]
                        offsets[nonzero_count], factors[nonzero_count] = (
                            filter_index * filters.strides[1],
                            value,
                        )
                        nonzero_count += np.uint64(value != 0)
                    for filter_row in range(filters.shape[2] if nonzero_count else 0):
                        output_address = _get_address(image_gradient, vehicle, 0) + _get_pixel_offset(
                            image_gradient, sample, y + filter_row, x
                        )
                        add_weighted_rows(
                            row_type,
                            output_address,
                            _get_address(filters, vehicle, 0) + filter_row * filters.strides[2],
                            offsets,
                            factors,
                            nonzero_count,
                        )


@jit_inline
def _get_address(array: Array, first_index: int, second_index: int) -> int:
    """Return the memory address of `array[first_index, second_index]`."""
    return int(np.int64(array.ctypes.data) + first_index * array.strides[0] + second_index * array.strides[1])


@jit_inline
def _get_pixel_offset(images: Array, sample: int, y: int, x: int) -> int:
    """Return the byte offset of a pixel within one vehicle's images."""
    return sample * images.strides[1] + y * images.strides[2] + x * images.strides[3]
