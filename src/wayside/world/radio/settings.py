"""The `[radio]` table of a scenario, and the path-loss models that it can select."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wayside.core.settings import Settings, cast_default
from wayside.units import RATE, Duration, Frequency, Gain, Length, Power, Rate

_DEFAULT_RATE = RATE.parse("6 Mbit/s")
_CHANNEL_KEYS = (
    *("frequency", "bandwidth", "power", "site_power", "gain", "site_gain"),
    *("noise_figure", "site_noise_figure", "shadowing", "fading", "step"),
)


@dataclass(frozen=True)
class PathLossModel:
    """A log-distance path-loss model with log-normal shadowing.

    The loss in dB is `intercept + distance_slope × log10(metres) + frequency_slope × log10(GHz)`.
    `shadowing_deviation` is in dB; `decorrelation_distance` and `antenna_height` are in metres.
    """

    intercept: float
    distance_slope: float
    frequency_slope: float
    shadowing_deviation: float
    decorrelation_distance: float
    antenna_height: float = 0.0


HIGHWAY_PATH_LOSS = PathLossModel(32.4, 20, 20, 3, 10)
URBAN_LOS_PATH_LOSS, URBAN_NLOS_PATH_LOSS = (
    PathLossModel(38.77, 16.7, 18.2, 3, 10),
    PathLossModel(36.85, 30, 18.9, 4, 13),
)
MACRO_CELL_PATH_LOSS = PathLossModel(128.1 - 37.6 * 3, 37.6, 0, 8, 50, antenna_height=23.5)
_URBAN_MODELS = URBAN_LOS_PATH_LOSS, URBAN_NLOS_PATH_LOSS

PATH_LOSS_MODELS = {
    "urban": (_URBAN_MODELS, _URBAN_MODELS),
    "highway": ((HIGHWAY_PATH_LOSS,) * 2,) * 2,
    "macro-cell": (_URBAN_MODELS, (MACRO_CELL_PATH_LOSS, MACRO_CELL_PATH_LOSS)),
}
"""By model name: the (LOS, NLOS) pair for vehicle-to-vehicle links, then that for links with a site."""


class RadioSettings(Settings):
    """The `[radio]` table: ranges, and either a fixed link rate or the parameters of a channel model."""

    range: Length = cast_default("200 m")
    site_range: Length = cast_default("500 m")
    rate: Rate | None = None
    macro_rate: Rate | None = None
    wire_rate: Rate = cast_default("1 Gbit/s")
    model: Literal["urban", "highway", "macro-cell"] | None = None
    frequency: Frequency = cast_default("5.9 GHz")
    bandwidth: Frequency = cast_default("10 MHz")
    power: Annotated[Power, Field(gt=0)] = cast_default("23 dBm")
    site_power: Annotated[Power, Field(gt=0)] = cast_default("23 dBm")
    gain: Gain = cast_default("3 dBi")
    site_gain: Gain = cast_default("8 dBi")
    noise_figure: Gain = cast_default("9 dB")
    site_noise_figure: Gain = cast_default("5 dB")
    shadowing: bool = True
    fading: bool = True
    step: Annotated[Duration, Field(ge=1e-3)] = cast_default("1 s")

    @model_validator(mode="after")
    def _check_rate_or_model(self) -> Self:
        if self.rate and self.model:
            raise ValueError("both a fixed `rate` and a channel `model` are set. Remove one of them")
        if self.rate:
            self.reject_unused_keys(_CHANNEL_KEYS, "with a fixed `rate`")
        return self

    @property
    def nominal_rate(self) -> float:
        """`rate` in bytes/s, defaulting to 6 Mbit/s; used where no channel model can apply."""
        return self.rate or _DEFAULT_RATE

    @property
    def macro_cell_rate(self) -> float:
        """`macro_rate` in bytes/s, defaulting to a quarter of `nominal_rate`."""
        return self.macro_rate or self.nominal_rate / 4

    def compute_link_budgets(self) -> list[float]:
        """Return the SNR (dB) before path loss for vehicle-to-vehicle links, uplinks and downlinks."""
        vehicle_dbm, site_dbm = (10 * math.log10(1e3 * watts) for watts in (self.power, self.site_power))
        noise_dbm, gains = -174 + 10 * math.log10(self.bandwidth), self.gain + self.site_gain
        return [
            vehicle_dbm + 2 * self.gain - noise_dbm - self.noise_figure,
            vehicle_dbm + gains - noise_dbm - self.site_noise_figure,
            site_dbm + gains - noise_dbm - self.noise_figure,
        ]
