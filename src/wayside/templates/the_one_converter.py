"""Conversion of one run of The ONE's settings to scenario tables."""

import re
from collections import Counter
from typing import Any

import numpy as np

from wayside.io.maps.wkt import read_wkt_shapes
from wayside.io.traces.the_one_events import LINK_EVENT, MESSAGE_EVENT, has_events
from wayside.io.traces.the_one_settings import TheOneSettings

TomlTable = dict[str, Any]

_MOVEMENTS = {
    "ShortestPathMapBasedMovement": "shortest-path",
    "MapBasedMovement": "map-walk",
    "MapRouteMovement": "route",
    "RandomWaypoint": "random-waypoint",
    "StationaryMovement": "stationary",
}
_ROUTERS = {
    "DirectDeliveryRouter": "direct",
    "FirstContactRouter": "first-contact",
    "EpidemicRouter": "epidemic",
    "SprayAndWaitRouter": "spray-and-wait",
    "ProphetRouter": "prophet",
    "ProphetV2Router": "prophet-v2",
    "MaxPropRouter": "maxprop",
}
_IGNORED_KEY_PATTERN = (
    r"(GUI|Optimization|Report|\w+Report|\w+Router)\."
    r"|.*\.(groupID|prefix|nrofPreload|updateInterval|rngSeed|name)$"
)
_MIN_SPEED = 0.01  # m/s


def _format_quantity(values: list[float], unit: str) -> str | list[str]:
    """Format `values` with `unit`: one string if they are all equal, or else a list."""
    quantities = [f"{value:.12g} {unit}" for value in values]
    return quantities[0] if len(set(quantities)) == 1 else quantities


class TheOneConverter:
    """Converts one run on construction. `tables` is the scenario, and `warnings` lists what it omits."""

    def __init__(self, settings: TheOneSettings) -> None:
        self.settings, self.warnings = settings, list[str]()
        counts = {
            f"Group{number}": int(settings.get_number(f"Group{number}.nrofHosts"))
            for number in settings.get_index_range("Scenario.nrofHostGroups")
        }
        self.host_counts = {group: count for group, count in counts.items() if count > 0}
        if not self.host_counts:
            raise settings.make_key_error(
                "Scenario.nrofHostGroups", "there are no hosts: expected a group with `nrofHosts` above 0"
            )
        self.event_sources = [f"Events{number}" for number in settings.get_index_range("Events.nrof", "0")]
        self.event_files = [
            settings.get_path(f"{source}.filePath")
            for source in self.event_sources
            if settings.get_text(f"{source}.filePath", "")
        ]
        self.tables: TomlTable = {
            "warmup": _format_quantity([settings.get_number("Report.warmup", "0")], "s"),
            "mobility": self._convert_mobility(),
            "radio": self._convert_radio(),
            "routing": self._convert_routing(),
        }

    def _select_most_common(self, key: str, default: str) -> tuple[str, str]:
        """Return the value of `key` that most hosts have, and a group that has it. Warn of other values."""
        values = {group: self.settings.get_text(f"{group}.{key}", default) for group in self.host_counts}
        hosts_by_value = Counter[str]()
        for group, value in values.items():
            hosts_by_value[value] += self.host_counts[group]
        most_common = hosts_by_value.most_common(1)[0][0]
        self.warnings += [
            f"{group}.{key} = {value or 'none'}: all nodes have {most_common or 'none'}."
            for group, value in values.items()
            if value != most_common
        ]
        return most_common, next(group for group, value in values.items() if value == most_common)

    def _convert_mobility(self) -> TomlTable:
        settings, end = self.settings, _format_quantity([self.settings.get_number("Scenario.endTime")], "s")
        if contact_files := [file for file in self.event_files if has_events(file, LINK_EVENT)]:
            if settings.is_enabled("Scenario.simulateConnections", "true"):
                self.warnings.append(
                    "Scenario.simulateConnections: only the links of the events file are used."
                )
            self.warnings += [
                f"The links in {file.name}: a scenario has one file of them." for file in contact_files[1:]
            ]
            return {"path": contact_files[0], "start": "0 s", "end": end}
        if not settings.is_enabled("Scenario.simulateConnections", "true"):
            self.warnings.append(
                "Scenario.simulateConnections = false: with no file of links, distance makes them."
            )
        if any(
            settings.get_text(f"{group}.movementModel") == "ExternalMovement" for group in self.host_counts
        ):
            self._select_most_common("movementModel", "")
            return {
                "path": settings.get_path("ExternalMovement.file"),
                "end": end,
                "max_speed": "100000 km/h",
            }
        groups = {group.lower(): self._convert_group(group) for group in self.host_counts}
        tables: TomlTable = {
            "generator": "groups",
            "end": end,
            "settling": _format_quantity([settings.get_number("MovementModel.warmup", "0")], "s"),
        }
        movements, area = (
            {group["movement"] for group in groups.values()},
            settings.get_numbers("MovementModel.worldSize", "1000", 2),
        )
        if "random-waypoint" in movements:
            tables["area"] = [f"{side:g} m" for side in area]
        if movements - {"random-waypoint", "stationary"}:
            tables["maps"] = [
                settings.get_path(f"MapBasedMovement.mapFile{number}")
                for number in settings.get_index_range("MapBasedMovement.nrofMapFiles")
            ]
            # The ONE mirrors its map along the y axis.
            height = np.ptp(
                np.concatenate(
                    [line for file in tables["maps"] for line in read_wkt_shapes(file, "LINESTRING")]
                )[:, 1]
            )
            for group in groups.values():
                if "place" in group:
                    group["place"][1] = height - group["place"][1]
        for group in groups.values():
            if "place" in group:
                group["place"] = [f"{value:.12g} m" for value in group["place"]]
        return tables | {"groups": groups}

    def _convert_group(self, group: str) -> TomlTable:
        settings, model = self.settings, self.settings.get_text(f"{group}.movementModel")
        fallback_movement = (
            "shortest-path"
            if settings.get_number("MapBasedMovement.nrofMapFiles", "0")
            else "random-waypoint"
        )
        table: TomlTable = {
            "count": self.host_counts[group],
            "movement": _MOVEMENTS.get(model, fallback_movement),
        }
        if model not in _MOVEMENTS:
            self.warnings.append(f"{group}.movementModel = {model}: it moves by {fallback_movement} instead.")
        if model == "StationaryMovement":
            return table | {"place": settings.get_numbers(f"{group}.nodeLocation", count=2)}
        table["speed"] = _format_quantity(
            [max(speed, _MIN_SPEED) for speed in settings.get_numbers(f"{group}.speed", "1", 2)], "m/s"
        )
        table["pause"] = _format_quantity(settings.get_numbers(f"{group}.waitTime", "0", 2), "s")
        if table["movement"] != "random-waypoint" and (maps := settings.get_numbers(f"{group}.okMaps", "")):
            table["maps"] = [int(number) for number in maps]
        if model == "MapRouteMovement":
            table |= {
                "route": settings.get_path(f"{group}.routeFile"),
                "back_and_forth": settings.get_number(f"{group}.routeType") == 2,
            }
            if (first_stop := int(settings.get_number(f"{group}.routeFirstStop", "-1"))) >= 0:
                table["first_stop"] = first_stop + 1
        if model == "ShortestPathMapBasedMovement" and (
            poi_values := settings.get_numbers(f"{group}.pois", "")
        ):
            table["interests"] = [
                {"path": settings.get_path(f"PointsOfInterest.poiFile{file_number:g}"), "share": share}
                for file_number, share in zip(poi_values[::2], poi_values[1::2], strict=False)
            ]
        return table

    def _convert_radio(self) -> TomlTable:
        settings, interface = self.settings, self._select_most_common("interface1", "")[0]
        for group in self.host_counts:
            for number in settings.get_index_range(f"{group}.nrofInterfaces", "1")[1:]:
                extra_interface = settings.get_text(f"{group}.interface{number}")
                settings.used_keys.update(
                    key for key in settings.values if key.startswith(f"{extra_interface}.")
                )
                self.warnings.append(f"{group}.interface{number} = {extra_interface}: a node has one radio.")
        radio = {"range": _format_quantity([settings.get_number(f"{interface}.transmitRange")], "m")}
        if (interface_type := settings.get_text(f"{interface}.type")) != "SimpleBroadcastInterface":
            self.warnings.append(f"{interface}.type = {interface_type}: its rate is taken to be fixed.")
        speeds = settings.get_numbers(f"{interface}.transmitSpeeds", "") or [
            settings.get_number(f"{interface}.transmitSpeed")
        ]
        settings.get_text(f"{interface}.transmitSpeed", "")
        return radio | {"rate": _format_quantity([float(np.median(speeds))], "B/s")}

    def _convert_routing(self) -> TomlTable:
        settings = self.settings
        table: TomlTable = {"algorithms": [self._convert_router()]}
        if (ttl := self._select_most_common("msgTtl", ""))[0]:
            table["ttl"] = _format_quantity([settings.get_number(f"{ttl[1]}.msgTtl")], "min")
        if self._select_most_common("sendQueue", "1")[0].upper() in ("2", "FIFO"):
            table["send_order"] = "fifo"
        buffer_sizes, first_node = {}, 0
        for group, count in self.host_counts.items():
            buffer_sizes[f"{first_node}-{first_node + count - 1}"] = _format_quantity(
                [settings.get_number(f"{group}.bufferSize", "1e18")], "B"
            )
            first_node += count
        table["buffer"] = Counter(buffer_sizes.values()).most_common(1)[0][0]
        if size_overrides := {nodes: size for nodes, size in buffer_sizes.items() if size != table["buffer"]}:
            table["buffers"] = size_overrides
        return table | self._convert_messages()

    def _convert_router(self) -> TomlTable:
        settings, name = self.settings, self._select_most_common("router", "PassiveRouter")[0]
        router: TomlTable = {"name": _ROUTERS.get(name, "epidemic")}
        if name not in _ROUTERS:
            self.warnings.append(f"The router {name}: epidemic stands in for it.")
        if name == "SprayAndWaitRouter":
            router |= {
                "copies": int(settings.get_number(f"{name}.nrofCopies")),
                "binary": settings.is_enabled(f"{name}.binaryMode", "true"),
            }
        if name in ("ProphetRouter", "ProphetV2Router"):
            router["time_unit"] = _format_quantity([settings.get_number(f"{name}.secondsInTimeUnit")], "s")
        for key in (
            ("beta", "gamma") if "time_unit" in router else ("alpha",) if name == "MaxPropRouter" else ()
        ):
            router |= {key: value for value in settings.get_numbers(f"{name}.{key}", "")}  # noqa: B035
        return router

    def _convert_messages(self) -> TomlTable:
        generated_sources = [
            source for source in self.event_sources if not self.settings.get_text(f"{source}.filePath", "")
        ]
        message_files = [file for file in self.event_files if has_events(file, MESSAGE_EVENT)]
        generators = [
            source
            for source in generated_sources
            if not message_files and self.settings.get_text(f"{source}.class") == "MessageEventGenerator"
        ]
        self.warnings += [
            f"The messages of {source}." for source in generated_sources if source not in generators
        ]
        self.warnings += [
            f"The messages in {file.name}: a scenario has one file of them." for file in message_files[1:]
        ]
        if message_files:
            return {"messages": {"path": message_files[0]}}
        tables = [self._convert_message_generator(source) for source in generators]
        if not tables:
            self.warnings.append(
                "It makes no messages that can be carried over, so Wayside's default ones are sent."
            )
        return {"messages": tables[0] if len(tables) == 1 else tables} if tables else {}

    def _convert_message_generator(self, source: str) -> TomlTable:
        """Convert a MessageEventGenerator. The ONE draws integers, and excludes a range's upper bound."""
        settings, table = self.settings, {}
        for key, the_one_key, unit in (("every", "interval", "s"), ("size", "size", "B")):
            low, high = settings.get_numbers(f"{source}.{the_one_key}", count=2)
            table[key] = _format_quantity(
                [max(low, 1e-3 if unit == "s" else 1), max(low, high - 1, 1e-3 if unit == "s" else 1)],
                unit,
            )
        hosts = settings.get_numbers(f"{source}.hosts", count=2)
        to_hosts = settings.get_numbers(f"{source}.tohosts", "{:g},{:g}".format(*hosts), 2)
        for key, (first, end) in (("sources", hosts), ("destinations", to_hosts)):
            if (first, end) != (0, sum(self.host_counts.values())):
                table[key] = f"{first:.0f}-{max(first, end - 1):.0f}"
        if settings.get_text(f"{source}.time", ""):
            table |= {
                key: f"{time:.12g} s"
                for key, time in zip(
                    ("start", "end"), settings.get_numbers(f"{source}.time", count=2), strict=True
                )
            }
        return table


def find_unused_keys(settings: TheOneSettings, tables: TomlTable) -> list[str]:
    """Return the keys that the conversion did not read and that may affect results in The ONE."""
    interfaces = {
        key.partition(".")[0] for key in settings.values if re.fullmatch(r"(?!Group).*\.transmitRange", key)
    }
    groups = {f"Group{number}" for number in settings.get_index_range("Scenario.nrofHostGroups")}
    uses_trace = "path" in tables["mobility"]
    return [
        key
        for key in settings.values
        if key not in settings.used_keys
        and not re.match(_IGNORED_KEY_PATTERN, key)
        and key.partition(".")[0] not in interfaces
        and (not re.match(r"Group\d", key) or key.partition(".")[0] in groups)
        and not (uses_trace and re.search(r"Movement|speed|waitTime|okMaps|route[FT]", key, re.IGNORECASE))
    ]
