"""Runs the source that the config names, until SIGTERM or Ctrl-C."""

import signal
from contextlib import suppress
from pathlib import Path

from broomd.camera.watcher import Watcher
from broomd.config import Config, load_config
from broomd.service.host import configure_log, notify
from broomd.state_files import StateError
from broomd_sensors.cameras.live import LiveScan, opener
from broomd_sensors.cameras.settings import CameraSettings
from broomd_sensors.errors import InputError
from broomd_sensors.sender import LineSender


def run_camera(path: Path) -> None:
    config = load_config(path)
    if config.camera is None:
        raise InputError(f"{path}: it has no 'camera' section. Add one, such as camera: {{folder: incoming}}.")
    if config.camera.driver != "folder" and config.sensor.profile is None:
        raise InputError(f"{path}: a live camera is set up from its profile. Name one, as sensor.profile.")
    configure_log()
    (_watch if config.camera.driver == "folder" else _stream)(config, config.camera)


def _watch(config: Config, settings: CameraSettings) -> None:
    """It may stop anywhere, as in a crash: the next start goes on where the daemon has got to."""
    watcher = Watcher(config, settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        notify("READY=1")
        try:
            watcher.run()
        except StateError as error:
            raise OSError(str(error)) from None


def _stream(config: Config, settings: CameraSettings) -> None:
    """It stops between frames, to end its scan and hand the camera back."""
    assert config.sensor.profile is not None
    open_device = opener(settings)
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, frame: signals.append(received))
    with LineSender(config.lines, drop=True, key=config.client_key()) as sender:
        notify("READY=1")  # an absent camera is waited for, and must not fail the unit's start
        LiveScan(open_device, config.sensor.profile, sender, settings.level).run(lambda: bool(signals))
