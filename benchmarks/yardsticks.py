"""The two measures of a machine that speeds are stated in.

Z  lines a second of a bare pyzmq PULL loop over loopback TCP, on 462 × 1600 uint16, sender in another process
U  seconds of Spectral Python's matched_filter on an 800 × 800 × 181 float32 cube
"""

import functools
import multiprocessing
import sys
import time
from pathlib import Path

import msgpack
import numpy as np
import spectral
import zmq

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from harness import free_ports

SPAWN = multiprocessing.get_context("spawn")


def seconds(work):
    began = time.perf_counter()
    work()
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
    return seconds(lambda: spectral.matched_filter(pixels, pixels[0, 0]))


def send_lines(began, endpoint, lines_path, count, scan, lines_per_s=None):
    """A camera with nothing but ZeroMQ and msgpack: one line a message, to and fro over the stored lines."""
    stored = np.load(lines_path)
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.sndhwm = 16
        push.connect(endpoint)
        named = {"v": 1, "scan": scan, "kind": "scene"}
        push.send(msgpack.packb(named | {"type": "start", "units": "counts"}))
        time.sleep(0.3)
        began.value, line = (
            time.monotonic(),
            named | {"type": "line", "shape": stored.shape[1:], "dtype": "<u2"},
        )
        for index in range(count):
            if lines_per_s:
                time.sleep(max(0, began.value + index / lines_per_s - time.monotonic()))
            turn, at = divmod(index, len(stored))
            push.send(msgpack.packb(line | {"index": index, "t_ns": time.time_ns()}), zmq.SNDMORE)
            push.send(stored[~at if turn % 2 else at], copy=False)
        push.send(msgpack.packb(named | {"type": "end", "lines": count}))


def camera(*arguments):
    """`began.value` of the process is when it sent its first line."""
    began = SPAWN.RawValue("d")
    process = SPAWN.Process(target=send_lines, args=(began, *arguments))
    process.start()
    process.began = began
    return process


def bare_loop(lines_path, count, lines_per_s=None):
    """Lines a second, and each line's delay from sender to receiver in milliseconds."""
    endpoint, stamps = f"tcp://127.0.0.1:{free_ports(1)[0]}", []
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        pull.rcvhwm = 16
        pull.bind(endpoint)
        sender = camera(endpoint, lines_path, count, "bare", lines_per_s)
        pull.recv()
        for _ in range(count):
            stamps.append((pull.recv_multipart(copy=False)[0], time.time_ns()))
        pull.recv()
        sender.join()
    sent, received = np.array([(msgpack.unpackb(header)["t_ns"], at) for header, at in stamps]).T
    return count / ((received[-1] - sent[0]) / 1e9), (received - sent) / 1e6
