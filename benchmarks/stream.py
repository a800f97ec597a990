"""The real daemon under a simulated Pika XC2: 462 × 1600 uint16 lines, cropped to 800 × 181."""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import psutil

from broomd.client import Subscriber
from broomd.config import Config
from broomd.examples import read_examples
from broomd.stages.detection import learning
from broomd_exporters.bundle import save_bundle
from broomd_sensors.capture import Source
from broomd_sensors.envi.writer import write_envi
from broomd_sensors.profile import load_profile
from broomd_sensors.simulator.scenarios import Setup, scans_of
from harness import Daemon
from yardsticks import camera

CROP = {"samples": [600, 1400], "nm": [452.8, 692.2]}
CUBE_LINES = 800
STORED_LINES = 200


def prepare(folder, method="field"):
    """Lines to send, their references, and a model taught on them. Training is cut short."""
    grid_nm = load_profile("pika-xc2").grid_nm()
    scan = scans_of("fixed", Setup(seed=900, lines=STORED_LINES, samples=1600, wavelengths_nm=grid_nm))[0]
    counts = scan.counts()
    np.save(folder / "lines.npy", counts)
    for name, values in (("scan", counts), ("DARKREF_scan", scan.dark()), ("WHITEREF_scan", scan.white())):
        write_envi(folder / f"{name}.hdr", values, grid_nm, {"ceiling": 4095})
    write_envi(folder / "mask.hdr", scan.mask.astype(np.uint8))
    examples = read_examples(
        [Source(folder / "scan.hdr")], [folder / "mask.hdr"], ["brick"], [], Config(crop=CROP)
    )
    settings = {"steps": 150} if method == "field" else {"teaching": {"steps": 300}}
    save_bundle(learning.teach(examples, method, settings), folder / "model")


@dataclass
class Run:
    lines_per_s: float
    """From the first line sent until the last cube has all its results."""
    missing: int
    peak_gb: float
    inside_ms: np.ndarray
    """For each line, from the daemon's receiving it to its publishing the scores."""
    end_to_end_ms: np.ndarray


class Bench:
    def __init__(self, folder, daemon):
        self._folder, self.daemon, self._scans = folder, daemon, 0

    def run(self, count, lines_per_s=None, lines="lines.npy"):
        self._scans += 1
        daemon, scan, delays = self.daemon, f"run{self._scans}", []
        with (
            Subscriber("line.", "scan", endpoint=daemon.config["results"]) as results,
            self._memory() as peaks,
        ):
            assert results.wait_for_daemon()
            sender = camera(daemon.config["lines"], self._folder / lines, count, scan, lines_per_s)

            for message in results:
                if message.topic == "scan":
                    break
                header = message.header
                delays += [(header["delay_ms"], (time.time_ns() - header["t_ns"]) / 1e6)] * len(message.array)
            status = daemon.control.wait_for_scan(scan)
            elapsed = time.monotonic() - sender.began.value
            sender.join()
        assert status["processed"] + status["missing"] == count
        assert len(delays) in (0, count), "a line went without scores"
        return Run(count / elapsed, status["missing"], max(peaks), *np.array(delays).reshape(-1, 2).T)

    @contextmanager
    def _memory(self):
        """The summed PSS of the daemon's processes, each second."""
        peaks, done, process = [0.0], threading.Event(), psutil.Process(self.daemon.process.pid)

        def watch():
            while not done.wait(1):
                peaks.append(sum(p.memory_full_info().pss for p in (process, *process.children())) / 1e9)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield peaks
        finally:
            done.set()
            watcher.join()


@contextmanager
def bench(folder, name, **config):
    references = {"dark": folder / "DARKREF_scan.hdr", "white": folder / "WHITEREF_scan.hdr"}
    usual = {
        "sensor": {"profile": "pika-xc2"},
        "crop": CROP,
        "references": references,
        "cube": {"lines": CUBE_LINES},
    }
    daemon = Daemon(folder / name, usual | config)
    try:
        yield Bench(folder, daemon.start(["status"]))
    finally:
        daemon.close()
