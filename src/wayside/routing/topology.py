"""The nodes of a routing study, and the links between them."""

from dataclasses import dataclass, replace

import numpy as np

from wayside.core.arrays import Array, BoolArray, FloatArray, IdArray, IntArray, compute_offsets
from wayside.core.randomness import create_rng
from wayside.routing.node_groups import NodeGroups
from wayside.routing.settings import RoutingSettings
from wayside.world.contacts.intervals import Contacts, build_link_events
from wayside.world.world import World


@dataclass(frozen=True)
class LinkSchedule:
    """All contacts and wired links, sorted by start time, with their rates (0: use the channel model)."""

    contacts: Contacts
    rates: FloatArray
    link_events: Array
    first_link: IntArray
    """The offset of each node's links in a flat array, shape (nodes + 1,)."""

    @classmethod
    def from_contacts(cls, contacts: Contacts, rates: FloatArray, node_count: int) -> "LinkSchedule":
        """Sort `contacts` and `rates` by start time, and build the link events and offsets."""
        order = np.argsort(contacts.start, kind="stable")
        link_counts = np.bincount(contacts.a, minlength=node_count) + np.bincount(
            contacts.b, minlength=node_count
        )
        return cls(
            contacts[order],
            rates[order],
            build_link_events(contacts[order]),
            compute_offsets(np.minimum(link_counts, node_count)),
        )


@dataclass(frozen=True)
class Topology:
    """Per-node properties and links. Vehicles come first, then sites, then nodes only in a message file."""

    names: list[str]
    is_site: BoolArray
    can_relay: BoolArray
    """Whether a node carries messages that are not its own."""
    buffer_size: FloatArray
    node_address: IdArray
    """The node's address. For vehicle-to-site messages, all sites share the first site's address."""
    wired_group: IdArray
    """The node's wired component, whose members share acknowledgements."""
    link_schedule: LinkSchedule

    def __len__(self) -> int:
        return len(self.names)

    def mark_selfish_vehicles(self, fraction: float, seed: int) -> "Topology":
        """Return a copy in which a random `fraction` of the non-site nodes do not relay."""
        vehicles = create_rng(seed, "selfish").permutation(np.flatnonzero(~self.is_site))
        can_relay = self.can_relay.copy()
        can_relay[vehicles[: round(fraction * len(vehicles))]] = False
        return replace(self, can_relay=can_relay)


def build_topology(world: World, settings: RoutingSettings, names: list[str], with_sites: bool) -> Topology:
    """Build the topology of the nodes `names`, including the world's sites if `with_sites`."""
    is_upload, first_site = settings.pattern == "vehicle-to-site", world.vehicle_count
    node_address = np.arange(len(names), dtype=np.int32)
    is_site = (node_address >= first_site) & (node_address < first_site + with_sites * len(world.sites))
    wired_group, parts = node_address.copy(), [world.vehicle_contacts]
    if with_sites:
        parts.append(world.site_contacts.offset_site_indices(first_site))
    if is_upload:
        node_address[is_site] = wired_group[is_site] = first_site
    elif settings.site_role == "wired":
        a, b = world.sites.get_wired_links()
        parts.append(Contacts(a + first_site, b + first_site, np.zeros(len(a)), np.full(len(a), np.inf)))
        wired_group[is_site] = first_site + world.sites.label_wired_components()
    contacts = Contacts.from_parts(parts)
    rates = np.where(is_site[contacts.a], world.radio.wire_rate, world.radio.rate or 0.0)
    groups = NodeGroups(names, world.movement.first_lines or [], is_site)
    can_relay = ~is_site | (settings.site_role != "off" and not is_upload)
    for group in settings.selfish if isinstance(settings.selfish, list) else ():
        can_relay[groups.get_member_mask(group, "selfish")] = False
    buffer_size = np.full(len(names), settings.buffer or np.inf)
    for group, size in settings.buffers.items():
        buffer_size[groups.get_member_mask(group, "buffers")] = size
    link_schedule = LinkSchedule.from_contacts(contacts, rates, len(names))
    return Topology(names, is_site, can_relay, buffer_size, node_address, wired_group, link_schedule)
