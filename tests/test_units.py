import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayside.units import LENGTH, RATE, SIZE, SPEED, TIME


@pytest.mark.parametrize(
    ("dimension", "text", "value"),
    [
        (TIME, "90 min", 5400),
        (TIME, "1.5h", 5400),
        (TIME, 0, 0),
        (LENGTH, "2 km", 2000),
        (SPEED, "36 km/h", 10),
        (SIZE, "500 kB", 500_000),
        (SIZE, "1 MiB", 1_048_576),
        (RATE, "6 Mbit/s", 750_000),
        (RATE, "250000 B/s", 250_000),
    ],
)
def test_quantity_is_parsed_to_base_units(dimension, text, value):
    assert dimension.parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"), [(200, "has no unit"), ("200 s", "is not a length"), ("1e999 m", "is not a length")]
)
def test_invalid_quantity_is_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        LENGTH.parse(text)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_formatted_quantity_round_trips(value):
    assert TIME.parse(TIME.format_value(value)) == value
