"""Reading the small text files that users supply."""

from pathlib import Path

from broomd_sensors.errors import InputError


def read_text(path: Path, limit_bytes: int) -> str:
    """Undecodable bytes are replaced: they turn up in labels and comments, and cannot parse as numbers."""
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if len(content) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes >> 10} KiB. Is it the right file?")
    if b"\0" in content:
        raise InputError(f"{path}: not UTF-8 text. Check the path, or save the file as UTF-8.")
    return content.decode("utf-8-sig", errors="replace")
