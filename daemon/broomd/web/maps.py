"""The latest maps, one layer at a time and at about the size of a screen."""

import asyncio
from typing import Any

import numpy as np

from broomd.web.cubes import GoneError
from broomd.web.link import Link
from broomd.web.strips import pooled
from broomd_sensors.arrays import Floats

_SIDE_PX = 700
_REST_S = 0.2
"""After each layer fetched, which is megabytes for the line process to send."""


class Maps:
    def __init__(self, link: Link) -> None:
        self._link, self._turn = link, asyncio.Lock()
        self._layers: dict[tuple[str, int], tuple[dict[str, Any], Floats]] = {}
        self._rested_at = 0.0

    async def layer(self, name: str, layer: int) -> tuple[dict[str, Any], Floats]:
        """The map's header with `step`, and every `step`th of its [lines, samples]."""
        topic, clock = f"map.{name}", asyncio.get_running_loop().time
        if (seq := (await self._link.status())["seqs"].get(topic)) is None:
            raise GoneError("there is no such map yet.")
        async with self._turn:
            if (name, layer) not in self._layers or self._layers[name, layer][0]["seq"] < seq:
                await asyncio.sleep(self._rested_at - clock())
                self._rested_at = clock() + _REST_S
                reply = await self._link.ask("latest", topic=topic, layer=layer)
                assert reply.array is not None
                values = reply.array.astype(np.float32)
                step = -(-max(values.shape) // _SIDE_PX)
                small = pooled(values, step) if name == "detection" else values[::step, ::step].copy()
                self._layers = {
                    key: kept
                    for key, kept in self._layers.items()
                    if key[0] != name or kept[0]["seq"] == reply.header["seq"]
                }
                self._layers[name, layer] = reply.header | {"step": step, "samples": values.shape[1]}, small
            return self._layers[name, layer]
