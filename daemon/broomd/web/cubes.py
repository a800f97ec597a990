"""The daemon's open and last cubes, read where they lie."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from broomd.client import RefusedError
from broomd.web.link import Link
from broomd_sensors.arrays import Floats, Mask

PLACE_KEYS = ("scan", "first_line", "first_sample", "sample_step")


class GoneError(Exception):
    """It was there, and is kept no longer."""


def holds(place: dict[str, Any], lines: int, scan: str, line: float) -> bool:
    """Whether a cube of `lines` lines at `place` has that line of that scan."""
    return scan == place["scan"] and 0 <= line - place["first_line"] < lines


@dataclass(frozen=True)
class CubeView:
    """Its buffer is reused later, so what is read counts only once `Cubes.confirm` has passed."""

    header: dict[str, Any]
    valid: Mask
    """[rows, samples], as far as it is filled."""

    @property
    def serial(self) -> int:
        return self.header["serial"]

    @property
    def bands(self) -> int:
        return self.header["capacity"][1]

    @property
    def wavelengths_nm(self) -> Floats | None:
        listed = self.header["wavelengths_nm"]
        return None if listed is None else np.array(listed)

    def lines(self, rows: Iterable[int], bands: range | None = None) -> Iterator[Floats]:
        """[bands, samples] for each row. Invalid pixels hold anything."""
        bands, samples = bands or range(self.bands), self.valid.shape[1]
        size = 4 * len(bands) * samples
        with self._opened() as descriptor:
            for row in rows:
                content = os.pread(descriptor, size, 4 * (int(row) * self.bands + bands.start) * samples)
                if len(content) < size:
                    raise _overtaken()
                yield np.frombuffer(content, np.float32).reshape(len(bands), samples)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.header["path"], os.O_RDONLY)
        except OSError:
            raise _overtaken() from None
        try:
            yield descriptor
        finally:
            os.close(descriptor)


class Cubes:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def view(self, which: str, max_age_s: float = 0.0) -> CubeView | None:
        """`which` is open or last."""
        with suppress(RefusedError):
            reply = await self._link.share("cube", max_age_s, which=which)
            assert reply.array is not None
            return CubeView(reply.header, reply.array.astype(bool, copy=False))
        return None

    async def held(self) -> list[CubeView]:
        """Oldest first."""
        views = [await self.view("open"), await self.view("last")]
        return sorted({view.serial: view for view in views if view}.values(), key=lambda view: view.serial)

    async def confirm(self, serial: int, max_age_s: float = 0.0) -> CubeView:
        """Raises GoneError unless that cube is still held."""
        for which in ("open", "last"):  # in the order that a cube passes through them
            if (view := await self.view(which, max_age_s)) is not None and view.serial == serial:
                return view
        raise _overtaken()

    async def spectrum(self, serial: int, row: int, column: int) -> tuple[dict[str, Any], Floats]:
        """[bands], all NaN for a pixel that is not valid."""
        view = await self.confirm(serial, max_age_s=0.5)
        values = np.full(view.bands, np.nan, np.float32)
        if row < len(view.valid) and column < view.valid.shape[1] and view.valid[row, column]:
            (line,) = view.lines([row])
            values = line[:, column]
            await self.confirm(serial)
        return {key: view.header[key] for key in ("wavelengths_nm", "units")}, values


def _overtaken() -> GoneError:
    return GoneError("newer cubes have taken that cube's place.")
