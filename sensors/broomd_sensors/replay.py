"""Sending files as a camera would."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from broomd_sensors.capture import Capture
from broomd_sensors.description import Description, Kind
from broomd_sensors.sender import LineSender


def replay(
    captures: Sequence[Capture],
    sender: LineSender,
    lines_per_s: float | None = None,
    on_lines: Callable[[int], None] = lambda count: None,
) -> Iterator[tuple[str, Kind]]:
    """Send each capture after its references, and yield each scan as it ends.

    The files into which a recording was split are sent as the one scan that they were.
    """
    for capture, following in zip(captures, [*captures[1:], None], strict=True):
        for kind, file in capture.references:
            with sender.scan(file.name, kind, **asdict(Description.of_header(file.header))):
                for _, values in file.blocks():
                    sender.send(values, copy=False)
            yield file.name, kind
        sender.start(capture.scan, **asdict(capture.description))
        _send_lines(capture, sender, lines_per_s, on_lines)
        if following and following.scan == capture.scan and following.first_line >= capture.stop_line:
            sender.pause()
        else:
            sender.end(max(capture.stop_line, (capture.sidecar and capture.sidecar.lines) or 0))
            yield capture.scan, "scene"


def _send_lines(
    capture: Capture, sender: LineSender, lines_per_s: float | None, on_lines: Callable[[int], None]
) -> None:
    began = time.monotonic()
    for block in capture.lines():
        step = len(block.values) if lines_per_s is None else 1
        for index in range(block.index, block.stop, step):
            if lines_per_s is not None:
                time.sleep(max(0.0, began + (index - capture.first_line) / lines_per_s - time.monotonic()))
            lines = block.part(index, index + step)
            sender.send(
                lines.values,
                index=index,
                t_ns=lines.t_ns,
                position=lines.positions,
                copy=False,
                cut=lines.cut,
            )
            on_lines(step)
