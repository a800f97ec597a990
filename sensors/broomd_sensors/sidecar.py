"""The log beside a recording, NAME.lines.jsonl: which lines came, when and where, and where cubes ended.

One JSON object a line. The first describes the file; each later one is a message, a cut or the scan's end.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from broomd_sensors.errors import InputError
from broomd_sensors.protocol import Lines

FORMAT_VERSION = 1


@dataclass
class Sidecar:
    scan: str
    first_line: int
    """The scan's index of the file's first line."""
    units: str | None
    """None where no `start` said."""
    level: str | None
    blocks: list[dict[str, Any]] = field(default_factory=list)
    """`index` and `count`, with `t_ns` and `positions` where the lines had them. Other lines are missing."""
    cuts: set[int] = field(default_factory=set)
    lines: int | None = None
    """How many the sender produced, if the scan ended in this file."""


def sidecar_path(header_path: Path) -> Path:
    return header_path.with_suffix(".lines.jsonl")


def head_entry(scan: str, first_line: int, units: str | None, level: str | None) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "scan": scan,
        "first_line": first_line,
        "units": units,
        "level": level,
    }


def block_entry(lines: Lines) -> dict[str, Any]:
    stated = {key: each for key, each in (("t_ns", lines.t_ns), ("positions", lines.positions)) if each}
    return {"index": lines.index, "count": len(lines.values), **stated}


def read_sidecar(header_path: Path) -> Sidecar | None:
    path = sidecar_path(header_path)
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            # A crash may tear the last entry; the header never counts lines that far.
            entries = (json.loads(row) for row in file if row.endswith(b"\n"))
            head = next(entries)
            if head["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{path}: format version {head['format_version']} is not known. Upgrade broomd."
                )
            sidecar = Sidecar(head["scan"], int(head["first_line"]), head["units"], head["level"])
            for entry in entries:
                if "cut" in entry:
                    sidecar.cuts.add(int(entry["cut"]))
                elif "end" in entry:
                    sidecar.lines = int(entry["end"])
                else:
                    sidecar.blocks.append(
                        {**entry, "index": int(entry["index"]), "count": int(entry["count"])}
                    )
    except (ValueError, KeyError, TypeError, StopIteration):
        raise InputError(
            f"{path}: damaged. Restore it, or move it away to read the lines without it."
        ) from None
    sidecar.blocks.sort(key=lambda block: block["index"])
    return sidecar
