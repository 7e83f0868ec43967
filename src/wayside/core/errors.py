"""The exception for invalid user input, and hints for misspelt names."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike


class InputError(Exception):
    """An error in a scenario or a data file, printed as `file, location: message. Hint.` on one line."""

    def __init__(
        self, message: str, hint: str = "", file: str | PathLike[str] = "", location: str = ""
    ) -> None:
        super().__init__(message, hint, file, location)
        self.message = message
        self.hint = hint
        self.file = str(file)
        self.location = location

    def __str__(self) -> str:
        prefix = ", ".join(part for part in (self.file, self.location) if part)
        text = " ".join(part.rstrip(".") + "." for part in (self.message, self.hint) if part)
        return f"{prefix}: {text}" if prefix else text[0].upper() + text[1:]

    def with_location(self, file: str | PathLike[str] = "", location: str = "") -> "InputError":
        """Return a copy with `file` set and `location` prepended, or `self` if it already names a file."""
        if self.file:
            return self
        locations = [self.location] if self.location.startswith(location) else [location, self.location]
        return type(self)(self.message, self.hint, file, ", ".join(filter(None, locations)))


def suggest_closest_name(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return a hint that names the closest match to `unknown_name`, or all `known_names` if none is close."""
    sorted_names = sorted(known_names)
    if matches := get_close_matches(unknown_name.lower(), sorted_names, n=1):
        return f'Use "{matches[0]}", the nearest known one'
    return (
        f"Use one of: {', '.join(sorted_names)}"
        if sorted_names
        else "Remove it: there is nothing to set here"
    )
