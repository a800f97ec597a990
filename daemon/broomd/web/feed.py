"""Following the daemon's results. Scores and cubes are fetched only while some browser is looking."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import structlog

from broomd.client import Message, RefusedError, Subscriber
from broomd.web.cubes import Cubes
from broomd.web.history import History, listed_objects
from broomd.web.link import BusyError, Link
from broomd.web.strips import Waterfall
from broomd.web.thumbnails import thumbnails_of

_TURN_S = 0.25
_WATCHED_S = 3.0
"""A browser that has not asked for this long has gone, is hidden or has stalled."""
_RECALLED_ENTRIES = 500
"""Of the journal at a start: enough to fill the page, and little for the line process to look up."""
_MESSAGES_A_TURN = 2000
_DELAY_TURNS = 8

log = structlog.get_logger()


class Feed:
    def __init__(self, results: str, link: Link, cubes: Cubes) -> None:
        self.waterfall, self.history = Waterfall(cubes), History()
        self._results, self._link, self._cubes = results, link, cubes
        self._identity = secrets.token_hex(4)
        self._events = Subscriber("objects", "epoch", "status", endpoint=results)
        self._scores: Subscriber | None = None
        self._recalled = self._painted = False
        self._watched_until = 0.0
        self._delays_ms: deque[list[float]] = deque(maxlen=_DELAY_TURNS)
        self._threshold: float | None = None

    def look(self) -> dict[str, Any]:
        """What a browser needs to tell what it lacks. Each call keeps the feed going a little longer."""
        self._watched_until = time.monotonic() + _WATCHED_S
        return {
            "feed": self._identity,
            "strips": [strip.header() for strip in self.waterfall.strips.values()],
            "cursor": self.history.cursor,
            "threshold": self._threshold,
            "delay_ms": max((delay for turn in self._delays_ms for delay in turn), default=None),
        }

    async def run(self) -> None:
        while True:
            try:
                await self._turn()
            except (TimeoutError, BusyError):
                pass  # the browser learns of it from its own requests
            except Exception:  # a user's stage may publish anything, and the rest of the page goes on
                log.exception("the page could not show a result")
            await asyncio.sleep(_TURN_S)

    async def _turn(self) -> None:
        watched = time.monotonic() < self._watched_until
        if not watched and self._scores is not None:
            self._scores.close()
            self._scores, self._painted = None, False
        elif watched and self._scores is None:
            self._scores = Subscriber("line.detection", "map.detection", endpoint=self._results)
        # Results are taken before the cubes are read, so that each finds its lines there.
        events = list(_waiting(self._events))
        scores = list(_waiting(self._scores)) if self._scores else []
        self._delays_ms.append([m.header["delay_ms"] for m in scores if "delay_ms" in m.header])
        with suppress(TimeoutError, BusyError):
            if events and not self._recalled:
                await self._recall(events[0])
            if watched and not self._painted:
                with suppress(RefusedError):
                    scores.insert(0, await self._latest_map())
                self._painted = True
            if watched:
                await self.waterfall.refresh()
        for message in scores:
            self._threshold = message.header.get("threshold", self._threshold)
            self.waterfall.paint(message)
        for message in events:
            if message.topic != "status":
                await self._remember(message)

    async def _remember(self, message: Message) -> None:
        thumbnails = {}
        with suppress(TimeoutError, BusyError):
            thumbnails = await thumbnails_of(listed_objects(message), self._cubes, self.waterfall)
        self.history.take(message, thumbnails)

    async def _recall(self, first: Message) -> None:
        """The journal up to the first message that was heard."""
        heard = first.header["cursor"] - (first.topic != "status")
        reply = await self._link.ask("since", cursor=max(0, heard - _RECALLED_ENTRIES))
        for entry in reply.header["entries"]:
            if entry["cursor"] <= heard:
                self.history.take(Message(entry["topic"], entry["header"]), {})
        self._recalled = True

    async def _latest_map(self) -> Message:
        reply = await self._link.ask("latest", topic="map.detection")
        return Message("map.detection", reply.header, reply.array)


def _waiting(subscriber: Subscriber) -> Iterator[Message]:
    return islice(iter(lambda: subscriber.receive(0), None), _MESSAGES_A_TURN)
