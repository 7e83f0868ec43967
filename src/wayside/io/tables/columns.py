"""Map the columns of a table to roles, from its headers or from the user's `columns` setting."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wayside.core.errors import InputError, suggest_closest_name

ColumnSpec: TypeAlias = str | list[str] | dict[str, str]
"""Roles in the order of the columns ("vehicle,time,lon,lat"), or roles with their headers ("vehicle=bus")."""

VEHICLE_HEADERS = (
    "vehicle vehicleid vehid vehicleno vehiclenumber veh bus busid taxi taxiid cab cabid car carid "
    "ordem plate node nodeid device deviceid unit unitid vehiclename vehicleref vehiclelabel "
    "vehiclecode busno busnumber taxino fleetnumber truck truckid driver "
    "driverid trackid imei vid mmsi *vehicleid"
)
TIME_HEADERS = (
    "time timestamp datetime datahora gpstime recordedat timeutc epoch unixtime ts t times timesec timems "
    "timestampms epochms millis unixtimestamp timestamputc datetimeutc utc utctime localtime timelocal "
    "recordedattime recordedtime gpstimestamp gpsdatetime fixtime eventtime vehicletimestamp timesteptime "
    "tmstmp *timestamp *datetime"
)
DATE_HEADERS = "date day *date date*"
POSITION_HEADERS = {
    "lon": "lon longitude lng long londeg longitudedeg gpslongitude gpslon gpslng "
    "positionlongitude vehiclelocationlongitude stoplon *longitude",
    "lat": "lat latitude latdeg latitudedeg gpslatitude gpslat "
    "positionlatitude vehiclelocationlatitude stoplat *latitude",
    "x": "x xm easting posx vehiclex",
    "y": "y ym northing posy vehicley",
    "point": "point wkt geometry geom thegeom position location",
    "latlon": "latlon latlng latlong",
}
COORDINATE_ROLES = ("lon", "lat", "x", "y")
POSITION_ROLE_SETS = (("lon", "lat"), ("x", "y"), ("point",), ("latlon",))


class MissingColumnError(InputError):
    """The file's header, or the user's `columns`, lacks a required role."""


def normalize_header(name: str) -> str:
    """Return the header `name` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


@dataclass(frozen=True)
class TableSchema:
    """The roles that the columns of one kind of table may have, and those that are required."""

    kind: str
    role_headers: Mapping[str, str]
    """For each role, its normalized headers, separated by spaces, in order of priority.

    A pattern with `*` applies only if exactly one header matches it.
    """
    required_role_sets: Sequence[Sequence[str]]
    """A table must have all the roles of at least one of these sets."""
    numeric_roles: Sequence[str]
    """Roles whose cells contain digits, used to distinguish a data row from a title line."""

    def locate_columns(self, headers: Sequence[str], header_overrides: Mapping[str, str]) -> dict[str, int]:
        """Return the column index of each role in `headers`.

        `header_overrides` maps roles to custom headers.
        """
        cells = [normalize_header(header) for header in headers]
        column_indices = {
            role: cells.index(normalize_header(name))
            for role, name in header_overrides.items()
            if normalize_header(name) in cells
        }
        for role, names in self.role_headers.items():
            unassigned_cells = [
                cell for index, cell in enumerate(cells) if index not in column_indices.values()
            ]
            matches = (
                set(fnmatch.filter(unassigned_cells, name)) if "*" in name else {name} & {*unassigned_cells}
                for name in names.split()
            )
            if role not in header_overrides and (
                match := next((candidates for candidates in matches if len(candidates) == 1), None)
            ):
                column_indices[role] = cells.index(match.pop())
        # With two coordinate columns present, a column such as "location" is a label, not a point.
        has_coordinate_pair = any(set(pair) <= column_indices.keys() for pair in POSITION_ROLE_SETS[:2])
        return {
            role: index
            for role, index in column_indices.items()
            if not (has_coordinate_pair and (role,) in POSITION_ROLE_SETS)
        }

    def find_missing_roles(self, roles: Mapping[str, int]) -> list[str]:
        """Return [] if `roles` includes a required set, or else the roles missing from the closest set."""
        closest_set = min(
            self.required_role_sets,
            key=lambda required_roles: (
                not set(required_roles) <= roles.keys(),
                -len(roles.keys() & required_roles),
            ),
        )
        return [role for role in closest_set if role not in roles]

    def parse_column_spec(self, columns: ColumnSpec | None) -> tuple[list[str], dict[str, str]]:
        """Parse `columns` into the headers of a headerless file and a mapping from role to header.

        At most one of the two is non-empty.
        """
        entries = columns.split(",") if isinstance(columns, str) else columns or {}
        if isinstance(entries, list):
            if not any("=" in entry for entry in entries):
                if missing := self.find_missing_roles(self.locate_columns(entries, {})):
                    message = f"`columns` names no {' and no '.join(missing)} column"
                    raise MissingColumnError(
                        message, f"Name the columns in order, from: {', '.join(self.role_headers)}"
                    )
                return entries, {}
            entries = {role.strip(): name for role, _, name in (entry.partition("=") for entry in entries)}
        roles = {
            index: role
            for index, entry in enumerate(entries)
            for role in ([entry] if entry in self.role_headers else self.locate_columns([entry], {}))
        }
        for index, role in enumerate(entries):
            if index not in roles:
                raise InputError(
                    f'`columns` has an unknown role "{role}"', suggest_closest_name(role, self.role_headers)
                )
        return [], {roles[index]: name for index, name in enumerate(entries.values())}
