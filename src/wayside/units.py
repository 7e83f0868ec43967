"""Parsing and formatting of quantities with units, stored as floats in base units (s, m, bytes, J)."""

import math
import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

_QUANTITY_PATTERN = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")
_SI_PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def _build_prefixed_units(unit: str, factor: float = 1.0) -> dict[str, float]:
    return {prefix + unit: scale * factor for prefix, scale in _SI_PREFIXES.items()}


@dataclass(frozen=True)
class Dimension:
    """A physical dimension. `units` maps each symbol to its size in the base unit, which comes first."""

    name: str
    example: str
    units: dict[str, float]

    def parse(self, quantity: object) -> float:
        """Convert a quantity such as "200 m" to the base unit, or raise `ValueError`.

        Zero needs no unit. A power may also be given in dBm.
        """
        match = _QUANTITY_PATTERN.fullmatch(str(quantity))
        if match and match[2] in self.units:
            value = float(match[1]) * self.units[match[2]]
            if math.isfinite(value):
                return value
        if match and match[2] == "dBm" and "W" in self.units and abs(float(match[1])) < 300:
            return float(10 ** (float(match[1]) / 10 - 3))
        if match and not match[2] and float(match[1]) == 0:
            return 0.0
        problem = "has no unit" if match and not match[2] else f"is not a {self.name}"
        raise ValueError(
            f'"{quantity}" {problem}. Write it like "{self.example}", in one of: {", ".join(self.units)}'
        )

    def format_value(self, value: float) -> str:
        """Format `value` in the base unit, as text that `parse` converts back exactly."""
        return f"{str(value).removesuffix('.0')} {next(iter(self.units))}"


_BYTE_UNITS = _build_prefixed_units("B") | {"KB": 1e3, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30}
TIME = Dimension("duration", "90 min", {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0, "d": 86400.0})
LENGTH = Dimension("length", "200 m", {"m": 1.0, "km": 1e3})
SPEED = Dimension("speed", "50 km/h", {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704})
SIZE = Dimension("size", "500 kB", _BYTE_UNITS | _build_prefixed_units("bit", 1 / 8))
RATE = Dimension(
    "rate",
    "6 Mbit/s",
    _build_prefixed_units("B/s")
    | _build_prefixed_units("bit/s", 1 / 8)
    | _build_prefixed_units("bps", 1 / 8),
)
FREQUENCY = Dimension("frequency", "2 GHz", _build_prefixed_units("Hz"))
POWER = Dimension("power", "0.2 W", {"W": 1.0, "mW": 1e-3})
ENERGY = Dimension("energy", "100 kJ", _build_prefixed_units("J") | _build_prefixed_units("Wh", 3600))
GAIN = Dimension("gain", "3 dB", {"dB": 1.0, "dBi": 1.0})

Time = Annotated[float, BeforeValidator(TIME.parse), PlainSerializer(TIME.format_value)]
Elapsed = Annotated[Time, Field(ge=0)]
Duration = Annotated[Time, Field(gt=0)]
Length = Annotated[float, BeforeValidator(LENGTH.parse), PlainSerializer(LENGTH.format_value), Field(gt=0)]
Speed = Annotated[float, BeforeValidator(SPEED.parse), PlainSerializer(SPEED.format_value), Field(gt=0)]
Size = Annotated[float, BeforeValidator(SIZE.parse), PlainSerializer(SIZE.format_value), Field(ge=1, le=1e18)]
Rate = Annotated[float, BeforeValidator(RATE.parse), PlainSerializer(RATE.format_value), Field(gt=0)]
Frequency = Annotated[
    float, BeforeValidator(FREQUENCY.parse), PlainSerializer(FREQUENCY.format_value), Field(gt=0)
]
Power = Annotated[float, BeforeValidator(POWER.parse), PlainSerializer(POWER.format_value), Field(ge=0)]
Energy = Annotated[float, BeforeValidator(ENERGY.parse), PlainSerializer(ENERGY.format_value), Field(gt=0)]
Gain = Annotated[
    float, BeforeValidator(GAIN.parse), PlainSerializer(GAIN.format_value), Field(ge=-100, le=100)
]


def describe_duration(seconds: float) -> str:
    """Format `seconds` to three significant digits in s, min, h or d, for a message or a caption."""
    for unit, threshold in (("d", 2 * 86400), ("h", 2 * 3600), ("min", 120)):
        if abs(seconds) >= threshold:
            return f"{seconds / TIME.units[unit]:.3g} {unit}"
    return f"{seconds:.3g} s"


def describe_size(size: float) -> str:
    """Format `size` in bytes to four significant digits with an SI prefix, for a message or a caption."""
    prefix = max(
        (name for name, scale in _SI_PREFIXES.items() if scale <= max(size, 1)), key=_SI_PREFIXES.__getitem__
    )
    return f"{size / _SI_PREFIXES[prefix]:.4g} {prefix}B"
