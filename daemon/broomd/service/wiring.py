"""The line process: every part, how they connect, and the loop that turns them.

sender → Intake → Scan ─→ Recorder (raw)
                    └→ Assembly (correct, LineScores) → Handover → Pipeline ⇄ Dispatch ⇄ workers
                                                                      └→ Publisher → subscribers, Journal
"""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import structlog
import zmq
from threadpoolctl import threadpool_limits

from broomd.config import load_config
from broomd.objects import left_unfinished
from broomd.service.assembly import Station
from broomd.service.control import Control
from broomd.service.cube_store import CubeStore
from broomd.service.dispatch import Candidate, Dispatch
from broomd.service.handover import Handover
from broomd.service.host import notify
from broomd.service.http import HttpServer
from broomd.service.intake import Intake
from broomd.service.journal import Journal
from broomd.service.ledger import Ledgers
from broomd.service.metrics import Metrics
from broomd.service.publisher import Publisher
from broomd.service.recorder import Recorder
from broomd.service.reference_store import ReferenceStore
from broomd.service.sockets import bind_sockets, lock_state
from broomd_sensors.errors import InputError

_READ_SLICE_S = 0.005
"""Under a flood of lines, everything else still gets a turn this often."""
_TICK_S, _STATUS_S = 0.1, 1.0
_STALLED_S = 10.0
_DRAIN_S = 1.0
"""At a stop, for lines that are already on their way."""
_NEED_RESTART = ("lines", "results", "control", "http", "state_dir")

log = structlog.get_logger()


class Service:
    def __init__(self, config_path: Path, stack: ExitStack) -> None:
        self._config_path, config = config_path, load_config(config_path)
        self._stopping = self._hung_up = False
        self._unready: str | None = "starting"
        self._turned_at = self._began = time.monotonic()
        self._tick_at = self._status_at = self._reading_since = 0.0
        self._reloading: tuple[Candidate, Callable[[str | None], None]] | None = None
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK)
        stack.callback(os.close, self._wakeup)
        self._catch_signals()

        lock_state(config, stack)
        self._sockets = sockets = bind_sockets(config, stack)
        metrics, self.journal = Metrics(), Journal(config.state_dir)
        stack.callback(self.journal.close)
        stack.callback(
            HttpServer(sockets.http, metrics.registry, self._unhealthy, lambda: self._unready).close
        )
        publisher = Publisher(sockets.results, self.journal, metrics)
        references = ReferenceStore(config.state_dir, config, publisher)
        store = CubeStore(config.state_dir / "spool", config.cube, publisher)
        ledgers = Ledgers(self.journal, publisher, metrics)
        handover = Handover(store, ledgers, publisher)
        recorder = Recorder(config.record, metrics)
        stack.callback(recorder.close)
        self.station = Station(
            config, references, store, handover, ledgers, recorder, publisher, metrics,
            line_scorers=lambda: self.dispatch.pipeline.line_scorers,
        )  # fmt: skip
        self.intake, self._control = Intake(self.station), Control(sockets.control, self)

        candidate = Candidate(config, self._wake)
        stack.callback(candidate.worker.close)
        while not candidate.loaded(time.monotonic()):
            time.sleep(0.01)
        self.dispatch = self._dispatch_for(candidate)
        stack.callback(lambda: self.dispatch.close())
        self._settle_objects()
        for cube in store.recover():
            handover.add(cube, None, None)
        self._pollers = {reading: self._poller(reading) for reading in (False, True)}

    def run(self) -> None:
        threadpool_limits(1)  # BLAS threads would spin on the cube process's core
        while self.dispatch.providers is None and not self._stopping:
            self._turn(may_read=False)
        config = self.station.config
        self._tick(time.monotonic(), idle=False)
        notify("READY=1")
        log.info(
            "ready",
            **{key: str(getattr(config, key)) for key in _NEED_RESTART},
            providers=self.dispatch.providers,
        )
        while not self._stopping:
            self._turn(may_read=True)
        self._stop()

    def _turn(self, may_read: bool) -> bool:
        """Whether a message was read."""
        station = self.station
        reading = may_read and station.store.has_room and station.recorder.has_room
        hurried = station.handover.busy or (may_read and not reading)
        ready = dict(self._pollers[reading].poll(2 if hurried else int(1000 * _TICK_S)))
        self._turned_at = now = time.monotonic()
        arrived = self._sockets.lines in ready
        if arrived:
            self._read(now + _READ_SLICE_S)
        if not reading:
            self._reading_since = now
        if self._wakeup in ready:
            os.eventfd_read(self._wakeup)
        if self._sockets.control in ready:
            self._control.serve()
        station.handover.turn(self.dispatch.pipeline, now)
        self.dispatch.turn()
        if now >= self._tick_at:
            self._tick(now, idle=reading and now - self._reading_since > 1)
        return arrived

    def _read(self, until: float) -> None:
        socket, store, recorder = self._sockets.lines, self.station.store, self.station.recorder
        with suppress(zmq.Again):
            while True:
                frames = [socket.recv(zmq.NOBLOCK, copy=False)]
                while frames[-1].more:
                    frames[2:] = [socket.recv(copy=False)]  # three are enough to refuse it
                now = time.monotonic()
                self.intake.accept(frames, now)
                if now >= until or not (store.has_room and recorder.has_room):
                    break
        self.intake.flush_scores()

    def _tick(self, now: float, idle: bool) -> None:
        station, self._tick_at = self.station, now + _TICK_S
        if idle:
            self.intake.tick(now)
        self.dispatch.tick(now)
        self._go_on_reloading(now)
        if station.recorder.fault is not None:
            station.publisher.alarm("recording_failed", station.recorder.fault)
            station.recorder.fault = None
            self.intake.stop_recording()
        if station.store.has_room:
            station.publisher.clear("reading_paused")
        elif "reading_paused" not in station.publisher.alarms:
            station.publisher.alarm("reading_paused", "waiting cubes fill cube.memory_gb and cube.spool_gb")
        self._unready = self._why_unready(now)
        self._set_gauges()
        if now >= self._status_at and self.dispatch.providers is not None:
            self._status_at = now + _STATUS_S
            fault, self.journal.fault = self.journal.fault, None
            if fault is not None:
                station.publisher.alarm("journal_incomplete", fault)
            station.publisher.expire_alarms(now)
            station.publisher.publish("status", self.status())
            self.journal.sync()
            notify("WATCHDOG=1")

    def status(self) -> dict[str, Any]:
        station, pipeline = self.station, self.dispatch.pipeline
        return {
            "version": _VERSION,
            "run": station.publisher.run,
            "uptime_s": round(time.monotonic() - self._began, 1),
            "ready": self._unready is None,
            "unready": self._unready,
            "stages": pipeline.stages,
            "providers": self.dispatch.providers,
            "epoch": pipeline.epoch,
            "epochs_kept": sorted(pipeline.epochs.store.epochs) if pipeline.epochs else [],
            "adapting": pipeline.adapting,
            "turbidity": pipeline.epochs.turbidity if pipeline.epochs else None,
            "references": station.references.status(),
            "recording": station.recorder.enabled,
            "cubes_waiting": len(station.handover.owed),
            "scans": [
                ledger.status() | {"missing_lines": ledger.missing_lines[-10:]}
                for ledger in station.ledgers.latest(4)
            ],
            "alarms": list(station.publisher.alarms.values()),
            "seqs": dict(station.publisher.seqs),
            "cursor": self.journal.cursor,
        }

    def reload(self, done: Callable[[str | None], None]) -> None:
        """Read the config and its models again. `done` gets None, or why the old ones stay."""
        try:
            if self._reloading is not None:
                raise InputError("a reload is under way.")
            config = load_config(self._config_path)
            if changed := [
                key for key in _NEED_RESTART if getattr(config, key) != getattr(self.station.config, key)
            ]:
                raise InputError(f"{', '.join(changed)} can change only at a restart.")
        except InputError as error:
            done(str(error))
        else:
            self._reloading = Candidate(config, self._wake), done

    def _go_on_reloading(self, now: float) -> None:
        station = self.station
        if self._hung_up:
            self._hung_up = False
            self.reload(lambda error: station.publisher.alarm("reload_failed", error) if error else None)
        if self._reloading is None:
            return
        (candidate, done), config = self._reloading, self._reloading[0].config
        try:
            if not candidate.loaded(now):
                return
            references = ReferenceStore(config.state_dir, config, station.publisher)
            if config.record != station.config.record:
                station.recorder.configure(config.record)
            dispatch = self._dispatch_for(candidate)
        except InputError as error:
            self._reloading = None
            candidate.worker.close()
            done(str(error))
            return
        self._reloading = None
        self.intake.start_afresh()
        station.config, station.references, station.store.settings = config, references, config.cube
        earlier, self.dispatch = self.dispatch, dispatch
        earlier.close()
        self._settle_objects()
        for cube in earlier.pipeline.waiting:
            dispatch.pipeline.add(cube)
        log.info("reloaded")
        done(None)

    def _stop(self) -> None:
        notify("STOPPING=1")
        handover, deadline = self.station.handover, time.monotonic() + _DRAIN_S
        while self._turn(may_read=True) and time.monotonic() < deadline:
            pass
        self._pollers[True].unregister(self._sockets.lines)
        self._sockets.lines.close()  # senders now keep their lines for the next daemon
        self.intake.stop()
        deadline = time.monotonic() + self.station.config.cube.finish_s
        while (handover.owed or handover.busy) and time.monotonic() < deadline:
            self._turn(may_read=False)
        if self._reloading is not None:
            self._reloading[0].worker.close()
        self.dispatch.close()
        self._settle_objects()
        handover.spool()
        log.info("stopped", cubes_spooled=len(handover.owed))

    def _dispatch_for(self, candidate: Candidate) -> Dispatch:
        station = self.station
        return Dispatch(
            candidate, station.handover.release, self.journal, station.publisher, station.metrics, self._wake
        )

    def _settle_objects(self) -> None:
        """Every object ends final or retracted, even if the pipeline that found it is gone."""
        if objects := left_unfinished(self.journal.headers("objects")):
            self.station.publisher.publish(
                "objects", {"scan": objects[-1]["scan"], "final": True, "objects": objects}
            )

    def _why_unready(self, now: float) -> str | None:
        if self._stopping:
            return "stopping"
        if self.dispatch.providers is None:
            return "loading the stages"
        if (stage := self.dispatch.stuck(now)) is not None:
            return f"stage {stage} is stuck"
        return None if self.station.store.has_room else "reading is paused until waiting cubes are done"

    def _unhealthy(self) -> str | None:
        stalled = self._unready != "starting" and time.monotonic() - self._turned_at > _STALLED_S
        return "the line loop has stalled" if stalled else None

    def _set_gauges(self) -> None:
        station, metrics = self.station, self.station.metrics
        metrics.queue_bytes.labels("memory").set(station.store.held_bytes(on_disk=False))
        metrics.queue_bytes.labels("spool").set(station.store.held_bytes(on_disk=True))
        metrics.queue_bytes.labels("record").set(station.recorder.queued_bytes)
        metrics.cubes_waiting.set(len(station.handover.owed))
        metrics.ready.set(self._unready is None)
        metrics.recording.set(station.recorder.enabled)
        metrics.adapting.set(self.dispatch.pipeline.adapting)

    def _poller(self, reading: bool) -> zmq.Poller:
        poller = zmq.Poller()
        for source in (self._sockets.control, self._wakeup, *([self._sockets.lines] if reading else [])):
            poller.register(source, zmq.POLLIN)
        return poller

    def _wake(self) -> None:
        os.eventfd_write(self._wakeup, 1)

    def _catch_signals(self) -> None:
        def caught(number: int, frame: object) -> None:
            if number == signal.SIGHUP:
                self._hung_up = True
            else:
                self._stopping = True

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, caught)


_VERSION = version("broomd")
