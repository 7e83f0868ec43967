"""Per-message tables grow with the number of live messages, without changing a result."""

import numpy as np
import pytest
from contact_scripts import run_router
from hypothesis import given
from hypothesis import strategies as st

from wayside import InputError
from wayside.routing import LearningRouter, Router
from wayside.routing.slots import SlotSchedule
from wayside.study import Outcome

CONTACTS = [
    (node, node + 1, start + 7 * node, start + 7 * node + 60)
    for start in range(0, 2000, 90)
    for node in range(4)
]
# Messages at a low rate, which wrap around the first 64 slots, and then a burst.
MESSAGES = [
    (index % 2, 2 + index % 3, time, 1)
    for index, time in enumerate([*range(0, 900, 9), *np.linspace(900, 950, 300)])
]


class NestedTablesRouter(Router):
    """Keeps its tables inside containers, which forces interpreted execution."""

    def setup(self):
        self.tables = {"copies": [self.per_copy(np.int64)], "others": (self.per_message(), self.hops)}

    def should_send(self, node, peer, message):
        sent, hops = self.tables["others"]
        return self.tables["copies"][0][node, message] < 1 and sent[message] + hops[node, message] < 5

    def on_transfer(self, node, peer, message):
        self.tables["copies"][0][node, message] += 1
        self.tables["others"][0][message] += 1


@given(st.integers(0, 99), st.sampled_from([10.0, 100.0, np.inf]), st.integers(0, 400))
def test_live_messages_have_distinct_slots_that_depend_only_on_earlier_messages(seed, ttl, prefix_length):
    created = np.cumsum(np.random.default_rng(seed).integers(3, size=400), dtype=float)
    schedule = SlotSchedule.from_creation_times(created, ttl, 64)
    assert (schedule.slot < schedule.capacity).all()
    for index, time in enumerate(created):
        assert schedule.slot[index] not in schedule.slot[:index][created[:index] + ttl >= time]
    assert (
        SlotSchedule.from_creation_times(created[:prefix_length], ttl, 64).slot.tolist()
        == schedule.slot[:prefix_length].tolist()
    )


@pytest.mark.parametrize("router", ["epidemic", "spray-and-wait", "first-contact", NestedTablesRouter])
def test_growing_tables_match_preallocated_tables(router):
    rules = {"ttl": 300.0, "send_order": "oldest", "acknowledge": True}
    grown, preallocated = (
        run_router(
            router if isinstance(router, str) else router(), CONTACTS, MESSAGES, initial_slots=slots, **rules
        )
        for slots in (64, None)
    )
    assert grown.metrics["delivered"] > 50
    assert grown.tables["messages"].equals(preallocated.tables["messages"])


def test_fixed_size_table_raises_index_error_with_hint():
    class FixedSizeTableRouter(Router):
        def setup(self):
            self.counts = np.zeros(len(self.size))

        def on_create(self, node, message):
            self.counts[message] = 0

    with pytest.raises(IndexError) as raised:
        run_router(FixedSizeTableRouter(), CONTACTS, MESSAGES, initial_slots=64)
    assert "per_message()" in raised.value.__notes__[0]


def test_table_created_in_train_is_cleared_and_copied_table_is_rejected():
    class TrainTimeTableRouter(LearningRouter):
        def needs_history(self):
            return False

        def train(self, history):
            self.created_count = self.per_message()

        def on_create(self, node, message):
            self.created_count[message] += 1

        def learned(self):
            return Outcome({"max_count": self.created_count.max()})

    class CopiedTableRouter(TrainTimeTableRouter):
        def train(self, history):
            self.created_count = self.per_message().astype(int)

    assert run_router(TrainTimeTableRouter(), CONTACTS, MESSAGES[:100], ttl=50.0).metrics["max_count"] == 1
    with pytest.raises(InputError, match=r"`self\.created_count` is a copy"):
        run_router(CopiedTableRouter(), CONTACTS, MESSAGES[:100], ttl=50.0)
