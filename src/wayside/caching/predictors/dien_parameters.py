"""The parameters of the DIEN-DeepFM model and its optimizer, which need no import of PyTorch."""

from typing import Annotated, ClassVar

from pydantic import Field

from wayside.core.settings import Count, cast_default

LayerWidth = Annotated[Count, Field(le=4096)]
NonNegative = Annotated[float, Field(ge=0)]


class DienParameters:
    """Mixin that declares the parameters of the DIEN-DeepFM predictors.

    `has_interest_evolution` enables DIEN's layers, and `has_factorization_machine` enables DeepFM's.
    """

    has_interest_evolution: ClassVar[bool] = True
    has_factorization_machine: ClassVar[bool] = True

    embedding: LayerWidth = 16
    steps: Annotated[Count, Field(le=500)] = 20
    hidden: Annotated[list[LayerWidth], Field(min_length=1, max_length=8)] = cast_default([64, 32])
    topics: bool = True
    negatives: LayerWidth = 4
    contrasts: LayerWidth = 64
    auxiliary: NonNegative = 1.0
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    weight_decay: NonNegative = 0.0
    learning_rate: Annotated[float, Field(gt=0)] = 0.01
