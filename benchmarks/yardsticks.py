"""The two measures of a machine that speeds are stated in.

Z  lines a second of a bare pyzmq PULL loop over loopback TCP, on 462 × 1600 uint16, sender in another process
U  seconds of Spectral Python's matched_filter on an 800 × 800 × 181 float32 cube
"""

import ctypes
import functools
import multiprocessing
import statistics
import time

import msgpack
import numpy as np
import spectral
import zmq

from harness import free_ports

SPAWN = multiprocessing.get_context("spawn")
RUNS = 3


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


@functools.cache
def standard_pixels():
    """[800, 800, 181]: mixtures of five smooth spectra, with noise."""
    draws = np.random.default_rng(1)
    spectra = 0.3 + 0.02 * np.cumsum(draws.normal(size=(5, 181)), axis=1).astype(np.float32)
    pixels = draws.dirichlet(np.ones(5), (800, 800)).astype(np.float32) @ spectra
    pixels += 0.003 * draws.standard_normal(pixels.shape, np.float32)
    spectral.matched_filter(pixels, pixels[0, 0])  # the first run also pays for fresh memory
    return pixels


def u_seconds():
    pixels = standard_pixels()
    return seconds(spectral.matched_filter, pixels, pixels[0, 0])


def timed_u():
    u_seconds()  # after a pause, the first run pays for fresh memory again
    return statistics.median(u_seconds() for _ in range(RUNS))


def send_lines(clock, endpoint, scans, lines_per_s):
    """A camera with nothing but ZeroMQ and msgpack: one line a message, to and fro over the stored lines.

    `scans` has the name, the file of stored lines and the length of each. They follow without a pause.
    """
    stored, sent = {path: np.load(path) for _, path, _ in scans}, 0
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.sndhwm = _queued(stored[scans[0][1]][0])
        push.connect(endpoint)
        for scan, path, count in scans:
            lines, named = stored[path], {"v": 1, "scan": scan, "kind": "scene"}
            push.send(msgpack.packb(named | {"type": "start", "units": "counts"}))
            if not sent:
                time.sleep(0.3)
                clock.began = time.monotonic()
            line = named | {"type": "line", "shape": lines.shape[1:], "dtype": "<u2"}
            for index in range(count):
                if lines_per_s:
                    early_s = clock.began + (sent + index) / lines_per_s - time.monotonic()
                    clock.late_s = max(clock.late_s, -early_s)
                    time.sleep(max(0, early_s))
                turn, at = divmod(index, len(lines))
                push.send(msgpack.packb(line | {"index": index, "t_ns": time.time_ns()}), zmq.SNDMORE)
                push.send(lines[~at if turn % 2 else at], copy=False)
            push.send(msgpack.packb(named | {"type": "end", "lines": count}))
            sent += count


class Clock(ctypes.Structure):
    """When the camera sent its first line, and the longest that any line was held up."""

    _fields_ = (("began", ctypes.c_double), ("late_s", ctypes.c_double))


def camera(endpoint, scans, lines_per_s=None):
    clock = SPAWN.RawValue(Clock)
    process = SPAWN.Process(target=send_lines, args=(clock, endpoint, scans, lines_per_s), daemon=True)
    process.start()
    process.clock = clock
    return process


def _queued(line):
    return min(1000, 24_000_000 // line.nbytes)


def bare_loop(lines_path, count, lines_per_s=None):
    """Lines a second, and each line's delay from sender to receiver in milliseconds."""
    endpoint, stamps = f"tcp://127.0.0.1:{free_ports(1)[0]}", []
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        pull.rcvhwm = _queued(np.load(lines_path, mmap_mode="r")[0])
        pull.bind(endpoint)
        sender = camera(endpoint, [("bare", lines_path, count)], lines_per_s)
        pull.recv()
        for _ in range(count):
            stamps.append((pull.recv_multipart(copy=False)[0], time.time_ns()))
        pull.recv()
        sender.join()
    sent, received = np.array([(msgpack.unpackb(header)["t_ns"], at) for header, at in stamps]).T
    return count / ((received[-1] - sent[0]) / 1e9), (received - sent) / 1e6
