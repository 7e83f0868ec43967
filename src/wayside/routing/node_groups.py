"""Resolution of node group expressions such as "sites", "120-125" or "bus*"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from wayside.core.arrays import BoolArray
from wayside.core.errors import InputError


@dataclass(frozen=True)
class NodeGroups:
    """The node names, line names and site mask against which groups are matched."""

    names: Sequence[str]
    lines: list[str]
    is_site: BoolArray

    def get_member_mask(self, group: str, key: str) -> BoolArray:
        """Return the mask of `group`, shape (nodes,).

        A range or pattern that matches no node raises `InputError` for the setting `routing.<key>`.
        """
        if group in ("sites", "vehicles"):
            return self.is_site if group == "sites" else ~self.is_site
        lines = self.lines + [""] * (len(self.names) - len(self.lines))
        members = np.array([_is_in_group(group, *node) for node in zip(self.names, lines, strict=True)])
        if not members.any():
            hint = f'Use "sites", a line, a range such as "120-125", or a pattern such as "{self.names[0]}*"'
            raise InputError(f'no node belongs to the group "{group}"', hint, location=f"routing.{key}")
        return members


def _is_in_group(group: str, name: str, line: str) -> bool:
    if (range_match := re.fullmatch(r"(\d+)-(\d+)", group)) and name.isdecimal():
        return int(range_match[1]) <= int(name) <= int(range_match[2])
    return fnmatchcase(name, group) or bool(line and fnmatchcase(line, group))
