"""The requests so far, linked by user and by item."""

from typing import TYPE_CHECKING

import numpy as np

from wayside.caching.workload import Requests
from wayside.core.arrays import Array, FloatArray, IdArray, IntArray, extend_rows
from wayside.core.jit.kernels import jit_kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

USER_COLUMN, ITEM_COLUMN, PREVIOUS_BY_USER, NEXT_BY_USER, PREVIOUS_BY_ITEM, INDEX_WITHIN_USER = range(6)
_NEW_USER_REQUEST_COUNT = 10
_HALF_LIFE = 5000.0


class RequestHistory:
    """The log of past requests, with per-user and per-item statistics.

    A row of `log` has a request's user and item, the rows of that user's previous and next requests, the row
    of that item's previous request, and the user's count of earlier requests. A missing row is -1. `users`
    and `items` count those seen so far.
    """

    def __init__(self, item_count: int) -> None:
        self._log, self.request_count, self.users, self.items = np.zeros((1024, 6), np.int32), 0, 0, 0
        self.last_request_by_user, self.last_request_by_item = np.full(0, -1), np.full(item_count, -1)
        self.vehicle_by_user, self.request_count_by_item = (
            np.zeros(0, np.int64),
            np.zeros(item_count, np.int64),
        )
        self._decayed_counts, self._repeat_counts = np.zeros((2, item_count)), np.array([1.0, 1.0])

    @property
    def log(self) -> IdArray:
        """The requests so far, shape (request_count, 6)."""
        return self._log[: self.request_count]

    def add_requests(self, recent: Requests) -> None:
        """Append `recent` to the log, and update the links and statistics."""
        if not len(recent):
            return
        self._count_repeats(recent)
        first_row, self.request_count = self.request_count, self.request_count + len(recent)
        self.users = max(self.users, int(recent.user.max()) + 1)
        self.items = max(self.items, int(recent.item.max()) + 1)
        self._log = extend_rows(self._log, self.request_count)
        self.last_request_by_user = extend_rows(self.last_request_by_user, self.users, fill=-1)
        self.vehicle_by_user = extend_rows(self.vehicle_by_user, self.users)
        self.log[first_row:, USER_COLUMN], self.log[first_row:, ITEM_COLUMN] = recent.user, recent.item
        _link_requests(self.log, first_row, self.last_request_by_user, self.last_request_by_item)
        self.vehicle_by_user[recent.user] = recent.vehicle
        np.add.at(self.request_count_by_item, recent.item, 1)
        decay_factor, weights = compute_decay_weights(len(recent), _HALF_LIFE)
        self._decayed_counts[:, : self.items] *= decay_factor
        np.add.at(self._decayed_counts[0], recent.item, weights)
        np.add.at(
            self._decayed_counts[1],
            recent.item,
            weights * (self.log[first_row:, INDEX_WITHIN_USER] < _NEW_USER_REQUEST_COUNT),
        )

    def _count_repeats(self, recent: Requests) -> None:
        """Accumulate, over up to 32 requests, the observed repeats and those expected from popularity."""
        rows = np.flatnonzero((recent.user < self.users) & (recent.item < self.items))[:32]
        is_requested = self.get_requested_mask(recent.user[rows].astype(np.int64))
        self._repeat_counts += (
            is_requested[np.arange(len(rows)), recent.item[rows]].sum(),
            (is_requested @ self.popularity).sum(),
        )

    @property
    def repeat_factor(self) -> float:
        """The ratio of observed repeat requests to those expected from popularity, at most 1."""
        return min(1.0, float(self._repeat_counts[0] / self._repeat_counts[1]))

    @property
    def popularity(self) -> FloatArray:
        """Time-decayed request share per item, shape (items,)."""
        return normalize_to_shares(self._decayed_counts[0, : self.items])

    @property
    def new_user_popularity(self) -> FloatArray:
        """Time-decayed share per item of each user's first 10 requests, smoothed; shape (items,)."""
        return normalize_to_shares(
            self._decayed_counts[1, : self.items] + 0.01 * self._decayed_counts[0, : self.items]
        )

    def count_user_requests(self, users: IntArray) -> Array:
        """Return the number of requests that each of `users` has made."""
        return np.asarray(self.log[self.last_request_by_user[users], INDEX_WITHIN_USER] + 1)

    def get_item_windows(self, last_requests: Array, length: int) -> IntArray:
        """Return the user's last `length` items up to and including each row in `last_requests`.

        The shape is (len(last_requests), length), oldest first, left-padded with -1.
        """
        window, row = np.zeros((len(last_requests), length), np.int64), np.asarray(last_requests)
        for step in reversed(range(length)):
            window[:, step] = np.where(row >= 0, self.log[row, ITEM_COLUMN], -1)
            row = np.where(row >= 0, self.log[row, PREVIOUS_BY_USER], -1)
        return window

    def get_requested_mask(self, users: IntArray) -> Array:
        """Return which items are in each user's last 2,000 requests, shape (len(users), items)."""
        return self.get_requested_mask_up_to(self.last_request_by_user[users])

    def get_requested_mask_up_to(self, last_requests: IntArray) -> Array:
        """Return `get_requested_mask` as of each row in `last_requests`, that request included."""
        mask = np.zeros((len(last_requests), self.items), np.bool_)
        _mark_requested_items(self.log, last_requests, mask)
        return mask

    def build_user_item_matrix(self) -> "csr_array":
        """Return a sparse matrix, shape (users, items), with 1 where the user has requested the item."""
        from scipy.sparse import csr_array

        coordinates = self.log[:, USER_COLUMN], self.log[:, ITEM_COLUMN]
        return csr_array(
            (np.ones(self.request_count, np.bool_), coordinates), (self.users, self.items)
        ).astype(np.float64)


def compute_decay_weights(count: int, half_life: float) -> tuple[float, FloatArray]:
    """Return the decay factor of old weights after `count` new requests, and those requests' weights.

    A weight halves with every `half_life` later requests.
    """
    return 0.5 ** (count / half_life), 0.5 ** (np.arange(count)[::-1] / half_life)


def normalize_to_shares(scores: Array) -> FloatArray:
    """Return `scores` scaled to sum to 1 along the last axis. All-zero rows stay zero."""
    return np.asarray(scores / np.maximum(scores.sum(axis=-1, keepdims=True), 1e-300))


@jit_kernel
def _link_requests(
    log: IdArray, first_row: int, last_request_by_user: IntArray, last_request_by_item: IntArray
) -> None:
    for row in range(first_row, len(log)):
        previous_row = last_request_by_user[log[row, USER_COLUMN]]
        log[row, PREVIOUS_BY_USER], log[row, NEXT_BY_USER], log[row, PREVIOUS_BY_ITEM] = (
            previous_row,
            -1,
            last_request_by_item[log[row, ITEM_COLUMN]],
        )
        if previous_row >= 0:
            log[previous_row, NEXT_BY_USER], log[row, INDEX_WITHIN_USER] = (
                row,
                log[previous_row, INDEX_WITHIN_USER] + 1,
            )
        last_request_by_user[log[row, USER_COLUMN]] = last_request_by_item[log[row, ITEM_COLUMN]] = row


@jit_kernel
def _mark_requested_items(log: IdArray, last_requests: IntArray, mask: Array) -> None:
    for index in range(len(last_requests)):
        row = last_requests[index]
        for _ in range(2000):
            if row < 0:
                break
            mask[index, log[row, ITEM_COLUMN]] = True
            row = log[row, PREVIOUS_BY_USER]
