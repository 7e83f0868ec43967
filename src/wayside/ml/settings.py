"""Settings of local training and federated rounds: devices, compression, privacy and the model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, PlainValidator, Tag, ValidationInfo, model_validator

from wayside.core.plugin_loader import resolve_plugin_paths
from wayside.core.settings import Count, Settings, ValueRange, cast_default, get_base_directory
from wayside.units import Duration, Elapsed, Energy, Frequency, Power, Rate

PositiveFloat = Annotated[float, Field(gt=0)]
_FALSE_DISCRIMINATOR = Discriminator(lambda value: "<none>" if value is False else "<set>")


class DeviceSettings(Settings):
    """Vehicle hardware: ranges of CPU frequency (Hz), link rates (bytes/s) and battery (J), and costs."""

    cpu: ValueRange[Frequency] = cast_default(["0.5 GHz", "2 GHz"])
    min_cpu: Frequency = cast_default("0.1 GHz")
    uplink: ValueRange[Rate] | None = None
    downlink: ValueRange[Rate] | None = None
    battery: ValueRange[Energy] | None = None
    cycles_per_bit: PositiveFloat = 100.0
    capacitance: Annotated[float, Field(ge=0)] = 1e-28
    radio_power: Power = cast_default("0.2 W")
    redraw: bool = False
    jitter: Annotated[float, Field(ge=0, lt=1)] = 0.2

    @model_validator(mode="after")
    def _check_jitter_is_used(self) -> Self:
        if self.redraw:
            self.reject_unused_keys(["jitter"], "with `redraw = true`")
        return self


class CompressionSettings(Settings):
    """Update compression: keep the largest fraction `top_k` of the entries, quantized to `bits` bits."""

    top_k: Annotated[float, Field(gt=0, le=1)] = 1.0
    bits: Annotated[int, Field(ge=2, le=32)] = 32
    error_feedback: bool = True

    @model_validator(mode="after")
    def _check_bit_width(self) -> Self:
        if 16 < self.bits < 32:
            raise ValueError(f"`bits` is {self.bits}. Use 2 to 16, or 32 for no quantization")
        return self


class PrivacySettings(Settings):
    """Local differential privacy: clip to the norm `clip`, add noise of deviation `noise` × `clip`."""

    clip: PositiveFloat = 1.0
    noise: PositiveFloat
    delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    max_epsilon: PositiveFloat | None = None


def _validate_model(value: Any, info: ValidationInfo) -> Any:
    if value in ("mlp", "cnn") or callable(value) or ".py:" in str(value):
        return resolve_plugin_paths(value, get_base_directory(info))
    raise ValueError(f'there is no model "{value}". Use "mlp", "cnn" or "file.py:Class"')


class TrainingSettings(Settings):
    """The model, and the hyperparameters and PyTorch device of local SGD."""

    model: Annotated[Any, PlainValidator(_validate_model)] = "mlp"
    hidden: Annotated[list[Annotated[Count, Field(le=4096)]], Field(max_length=16)] | None = None
    epochs: Annotated[Count, Field(le=1000)] = 1
    batch_size: Count = 32
    learning_rate: PositiveFloat = 0.1
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d{1,2})?)$")] = "cpu"
    batched: bool = True

    @model_validator(mode="after")
    def _check_hidden_is_used(self) -> Self:
        if self.hidden is not None and self.model not in ("mlp", "cnn"):
            raise ValueError(
                f'`hidden` is {self.hidden}, but it applies only to the models "mlp" and "cnn". '
                "Remove it, and set the widths in your own model"
            )
        return self


class RoundSettings(Settings):
    """The size and timing of rounds, the transfer rules, and the vehicles' hardware."""

    per_round: Count = 10
    round_every: Elapsed | None = None
    deadline: Annotated[
        Annotated[Duration, Tag("<set>")] | Annotated[Literal[False], Tag("<none>")], _FALSE_DISCRIMINATOR
    ] = cast_default("2 min")
    macro_cell: bool = False
    resume: bool = True
    devices: DeviceSettings = cast_default({})
