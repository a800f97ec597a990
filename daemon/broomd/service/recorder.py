"""Raw recording to ENVI, on a thread of its own behind a bounded queue."""

import json
import os
import queue
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedWriter
from pathlib import Path
from typing import Any

import numpy as np

from broomd.config import RecordSettings
from broomd.service.metrics import Metrics
from broomd.state_files import require_writable
from broomd.wording import safe_name
from broomd_sensors.arrays import Array
from broomd_sensors.description import Description, Kind
from broomd_sensors.envi.writer import write_envi, write_header
from broomd_sensors.errors import InputError
from broomd_sensors.protocol import Lines
from broomd_sensors.references import ReferenceSet
from broomd_sensors.sidecar import block_entry, head_entry, sidecar_path

_QUEUE_BYTES = 256 << 20
"""A second of the fastest camera, which covers a sync."""
_SYNC_S = 1.0
_RESERVE_BYTES = 256 << 20
"""Left free, so that the daemon's state can still be written on the same disk."""


@dataclass(eq=False)
class Recording:
    """One file of a scan. Line `first_line` + i of the scan is line i of the file; lost lines are zeros."""

    scan: str
    kind: Kind
    description: Description | None
    first_line: int
    references: ReferenceSet
    previous: "Recording | None"
    """The scan's file before this one."""
    closed: bool = False
    failed: bool = False
    path: Path | None = None
    number: int = 1
    shape: tuple[int, ...] = (0, 0, 0)
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype("u2"))
    files: tuple[BufferedWriter, ...] = ()
    unlogged: list[dict[str, Any]] = field(default_factory=list)


class Recorder:
    def __init__(self, settings: RecordSettings | None, metrics: Metrics) -> None:
        self._metrics = metrics
        self._queue: queue.SimpleQueue[tuple[Recording, Lines | dict[str, Any] | None] | None] = (
            queue.SimpleQueue()
        )
        self._bytes_in = self._bytes_out = 0
        self._open: set[Recording] = set()
        self.fault: str | None = None
        """Why recording stopped, for the service to report."""
        self.enabled = False
        self.configure(settings)
        self._thread = threading.Thread(target=self._serve, name="recorder", daemon=True)
        self._thread.start()

    def configure(self, settings: RecordSettings | None) -> None:
        self.folder = settings.dir if settings else None
        self.switch(settings is not None and settings.enabled)

    def switch(self, on: bool) -> None:
        if on and self.folder is None:
            raise InputError("there is nowhere to record to. Set record.dir in the config.")
        if on and self.folder is not None:
            require_writable(self.folder, "record.dir")
        self.enabled = on

    @property
    def queued_bytes(self) -> int:
        return self._bytes_in - self._bytes_out

    @property
    def has_room(self) -> bool:
        return self.queued_bytes < _QUEUE_BYTES

    def write(self, recording: Recording, lines: Lines) -> None:
        self._bytes_in += lines.values.nbytes
        self._queue.put((recording, lines))

    def note(self, recording: Recording, entry: dict[str, Any]) -> None:
        self._queue.put((recording, entry))

    def finish(self, recording: Recording) -> None:
        self._queue.put((recording, None))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _serve(self) -> None:
        sync_at = time.monotonic() + _SYNC_S
        while True:
            with suppress(queue.Empty):
                if (item := self._queue.get(timeout=_SYNC_S)) is None:
                    return
                self._do(*item)
                del item  # and with it the message's frame
            if time.monotonic() >= sync_at:
                for recording in list(self._open):
                    self._do(recording, {})
                sync_at = time.monotonic() + _SYNC_S

    def _do(self, recording: Recording, work: Lines | dict[str, Any] | None) -> None:
        """Write lines; or log an entry, which may be empty, and sync; or, for None, close."""
        try:
            if recording.failed:
                pass
            elif isinstance(work, Lines):
                self._append(recording, work)
            elif recording.files:
                recording.unlogged += [work] if work else []
                _sync(recording)
                _require_space(recording)
        except OSError as error:
            recording.failed, self.enabled = True, False
            self.fault = f"recording stopped: {error}. Make room, then run `broomd ctl record on`"
            with suppress(OSError):
                _sync(recording)
        if isinstance(work, Lines):
            self._bytes_out += work.values.nbytes
        if work is None or recording.failed:
            for file in recording.files:
                with suppress(OSError):
                    file.close()
            self._open.discard(recording)
            recording.files, recording.references, recording.closed = (), ReferenceSet(), True

    def _append(self, recording: Recording, lines: Lines) -> None:
        if not recording.files:
            assert self.folder is not None
            _create(recording, self.folder, lines.values)
            self._open.add(recording)
        data = recording.files[0]
        data.seek((lines.index - recording.first_line) * lines.values[0].nbytes)
        data.write(np.ascontiguousarray(lines.values, recording.dtype).data)
        recording.shape = (
            max(recording.shape[0], lines.stop - recording.first_line),
            *lines.values.shape[1:],
        )
        recording.unlogged.append(block_entry(lines))
        self._metrics.recorded_bytes.inc(lines.values.nbytes)


def _create(recording: Recording, root: Path, values: Array) -> None:
    name, previous = safe_name(recording.scan), recording.previous
    if previous is not None and previous.path is not None:
        folder, recording.number = previous.path.parent, previous.number + 1
        name += f"_{recording.number:03d}"
    else:
        parent = root if recording.kind == "scene" else root / "references" / recording.kind
        stem = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}_{name}"
        folder = next(
            path for n in range(1, 1 << 30) if not (path := parent / f"{stem}{f'-{n}' * (n > 1)}").exists()
        )
        folder.mkdir(parents=True)
    recording.path, recording.dtype = folder / f"{name}.hdr", values.dtype.newbyteorder("<")
    _require_space(recording)
    references = recording.references
    for prefix, reference in zip(
        ("WHITEREF", "DARKREF", "WHITEDARKREF"), (references.white, *references.darks), strict=False
    ):
        if reference is not None:
            stated = _stated(reference.description, len(reference.mean))
            write_envi(folder / f"{prefix}_{name}.hdr", reference.mean[None], *stated)
    recording.files = (recording.path.with_suffix(".raw").open("xb"), sidecar_path(recording.path).open("xb"))
    units, level = (getattr(recording.description, key, None) for key in ("units", "level"))
    recording.unlogged.insert(0, head_entry(recording.scan, recording.first_line, units, level))


def _stated(description: Description, bands: int) -> tuple[Array | None, dict[str, object]]:
    grid_nm = None if description.wavelengths_nm is None else np.array(description.wavelengths_nm)
    return grid_nm, description.header_fields(bands)


def _sync(recording: Recording) -> None:
    """The data, then its log, then the header, so that neither claims a line that is not on disk."""
    if not recording.unlogged or recording.path is None or not recording.files:
        return
    data, log = recording.files
    data.flush()
    os.fdatasync(data.fileno())
    os.posix_fadvise(data.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # or a long scan would fill the page cache
    entries, recording.unlogged = recording.unlogged, []
    log.write("".join(json.dumps(entry) + "\n" for entry in entries).encode())
    log.flush()
    os.fdatasync(log.fileno())
    stated = _stated(recording.description or Description(), recording.shape[1])
    write_header(recording.path, recording.shape, recording.dtype, *stated)


def _require_space(recording: Recording) -> None:
    if recording.path is not None and shutil.disk_usage(recording.path.parent).free < _RESERVE_BYTES:
        raise OSError(f"less than {_RESERVE_BYTES >> 20} MiB is free under {recording.path.parent.parent}")
