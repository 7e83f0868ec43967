"""Download a data set from its publisher. This is Wayside's only network access."""

from pathlib import Path

from wayside.core.errors import InputError


def download_if_missing(url: str, md5: str, file: Path, manual_hint: str) -> Path:
    """Download `url` to `file` and verify its `md5`, unless `file` exists. Return `file`.

    `manual_hint` is the alternative that the error message suggests if the download fails.
    """
    if not file.exists():
        import pooch

        try:
            pooch.retrieve(
                url, f"md5:{md5}", file.name, file.parent, downloader=pooch.HTTPDownloader(timeout=30)
            )
        except (OSError, ValueError) as error:
            message = f"{file.name} cannot be downloaded ({str(error).splitlines()[0][:200]})"
            raise InputError(message, f"Try again, or {manual_hint}", file.parent) from None
    return file
