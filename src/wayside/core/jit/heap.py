"""A binary min-heap of integer items keyed by time, in two parallel arrays. The caller tracks its size."""

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.jit.kernels import jit_inline


@jit_inline
def push_heap(times: FloatArray, items: IntArray, count: int, time: float, item: int) -> None:
    """Insert `item` with key `time` into a heap of `count` items. The arrays need room for one more."""
    index = count
    while index > 0 and time < times[(index - 1) >> 1]:
        parent = (index - 1) >> 1
        times[index], items[index] = times[parent], items[parent]
        index = parent
    times[index], items[index] = time, item


@jit_inline
def pop_heap(times: FloatArray, items: IntArray, count: int) -> int:
    """Remove and return the item with the earliest time from a heap of `count` items."""
    earliest_item, count = items[0], count - 1
    time, item = times[count], items[count]
    index, child = 0, 1
    while child < count:
        child += child + 1 < count and times[child + 1] < times[child]
        if time <= times[child]:
            break
        times[index], items[index] = times[child], items[child]
        index, child = child, 2 * child + 1
    times[index], items[index] = time, item
    return int(earliest_item)
