"""User profiles, item genres and item topics, as arrays by user or item index."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayside.core.arrays import Array, IntArray
from wayside.io.datasets.catalogue import Catalogue

_TOPIC_COUNT = 12


@dataclass(frozen=True)
class Features:
    """The features of all users and items of a run, in order of first request. Unknown values are zero."""

    catalogue: Catalogue
    users: list[str]
    items: list[str]

    @cached_property
    def profile_values(self) -> dict[tuple[int, str], int]:
        """The integer code, from 1, of each (field index, value) pair in the catalogue's user profiles."""
        distinct_values = {
            (field_index, value)
            for profile in self.catalogue.user_profiles.values()
            for field_index, value in enumerate(profile)
        }
        return {key: code for code, key in enumerate(sorted(distinct_values), 1)}

    @cached_property
    def profiles(self) -> IntArray:
        """The `profile_values` codes of gender, age band and occupation, shape (users, 3)."""
        rows = [self.catalogue.user_profiles.get(user, ("",) * 3) for user in self.users]
        return np.array(
            [[self.profile_values.get(key, 0) for key in enumerate(row)] for row in rows], np.int64
        )

    @cached_property
    def genres(self) -> Array:
        """One flag for each genre, shape (items, genres)."""
        names = sorted({genre for _, genres in self.catalogue.items.values() for genre in genres}) or [""]
        flags = [[name in genres for name in names] for _, genres in self.catalogue.items.values()]
        return self._reorder_by_item_index(np.array(flags, np.float32).reshape(-1, len(names)))

    @cached_property
    def topics(self) -> Array:
        """LDA topic shares of the words in each item's title and genres, shape (items, 12)."""
        if not self.catalogue.items:
            return np.zeros((len(self.items), _TOPIC_COUNT), np.float32)
        from sklearn.decomposition import LatentDirichletAllocation
        from sklearn.feature_extraction.text import CountVectorizer

        word_counts = CountVectorizer().fit_transform(
            " ".join([title, *genres]) for title, genres in self.catalogue.items.values()
        )
        return self._reorder_by_item_index(
            LatentDirichletAllocation(_TOPIC_COUNT, max_iter=5, random_state=0).fit_transform(word_counts)
        )

    def _reorder_by_item_index(self, rows: Array) -> Array:
        """Reorder `rows` from catalogue order to item index order, with zeros for uncatalogued items."""
        row_by_name = {name: index for index, name in enumerate(self.catalogue.items)}
        padded = np.vstack([rows, np.zeros(rows.shape[1])]).astype(np.float32)
        return padded[[row_by_name.get(item, -1) for item in self.items]]


class FeatureView:
    """The `Features` of the users and items that have appeared in a request so far.

    Every property returns a copy. `seen_counts` is the engine's array of (users seen, items seen).
    """

    def __init__(self, features: Features, seen_counts: IntArray) -> None:
        self._features, self._seen_counts = features, seen_counts

    @property
    def user_count(self) -> int:
        """The number of users seen so far."""
        return int(self._seen_counts[0])

    @property
    def users(self) -> list[str]:
        """The names of the users, by index."""
        return self._features.users[: self._seen_counts[0]]

    @property
    def items(self) -> list[str]:
        """The names of the items, by index."""
        return self._features.items[: self._seen_counts[1]]

    @property
    def profile_value_count(self) -> int:
        """One more than the largest value that `profiles` can hold."""
        return len(self._features.profile_values) + 1

    @property
    def profiles(self) -> IntArray:
        """Gender, age band and occupation, shape (users, 3); 0 where unknown."""
        return self._features.profiles[: self._seen_counts[0]].copy()

    @property
    def genres(self) -> Array:
        """One flag for each genre, shape (items, genres)."""
        return self._features.genres[: self._seen_counts[1]].copy()

    @property
    def topics(self) -> Array:
        """LDA topic shares, shape (items, 12)."""
        return self._features.topics[: self._seen_counts[1]].copy()
