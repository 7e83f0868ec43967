"""Extract from file names the values that the rows omit: the vehicle, the date, or the time of a poll."""

import re
from os.path import commonprefix

_DATE_PATTERN = r"(?<!\d)((?:19|20)\d\d)[-_./\\]?(0[1-9]|1[0-2])[-_./\\]?([0-2]\d|3[01])"
_YEAR_LAST_DATE_PATTERN = r"(?<!\d)(\d\d)[-_.](\d\d)[-_.]((?:19|20)\d\d)(?!\d)"
_PART_NUMBER_PATTERN = r"(?i:[-_. ](?:part|chunk)[-_ ]?\d+)"
_TIME_PATTERN = r"[-_T .]?([01]\d|2[0-3])[-_.:h]?([0-5]\d)(?:[-_.:m]?([0-5]\d))?"
_EPOCH_PATTERN = r"(?<!\d)1\d{9}(?:\d{3})?(?!\d)"


def _find_last_match(pattern: str, file: str) -> re.Match[str] | None:
    return next(reversed(list(re.finditer(pattern, file))), None)


def _strip_common_prefix(files: list[str]) -> list[str]:
    """Return the paths without the directory and archive prefix that they all share."""
    prefix_length = len(re.sub(r"[^/\\:]*$", "", commonprefix(files)))  # noqa: RUF071
    return [file[prefix_length:] for file in files]


def extract_dates(files: list[str]) -> list[str] | None:
    """Return the last date in each file's path, joined by hyphens, or None if any path has no date."""
    matches = [
        _find_last_match(_DATE_PATTERN, file) or _find_last_match(_YEAR_LAST_DATE_PATTERN, file)
        for file in _strip_common_prefix(files)
    ]
    return ["-".join(match.groups()) for match in matches if match] if all(matches) else None


def extract_timestamps(files: list[str]) -> list[str] | None:
    """Return the last date and time, or else Unix timestamp, in each path, or None unless all have one."""
    names = _strip_common_prefix(files)
    if all(
        datetime_matches := [
            _find_last_match(_DATE_PATTERN + _TIME_PATTERN + r"(?!\d)", name) for name in names
        ]
    ):
        return ["{}-{}-{} {}:{}:{}".format(*match.groups("00")) for match in datetime_matches if match]
    epoch_matches = [_find_last_match(_EPOCH_PATTERN, name) for name in names]
    return [match[0] for match in epoch_matches if match] if all(epoch_matches) else None


def extract_vehicle_names(files: list[str]) -> list[str]:
    """Return each path without the common prefix, extensions, dates, timestamps and part numbers."""
    stems = [re.sub(r"(?i)(\.[a-z]\w{1,6})+(?=:|$)", "", name) for name in _strip_common_prefix(files)]
    return [
        re.sub(
            f"{_DATE_PATTERN}({_TIME_PATTERN})?(?!\\d)|{_EPOCH_PATTERN}"
            f"|{_YEAR_LAST_DATE_PATTERN}|{_PART_NUMBER_PATTERN}",
            "",
            stem,
        ).strip("-_ ./\\:")
        for stem in stems
    ]
