"""`broomd camera`."""

from broomd.cli.daemon import ConfigFile


def camera(config: ConfigFile) -> None:
    """Send lines to a daemon from a camera or a watched folder, until SIGTERM or Ctrl-C."""
    from broomd.camera.process import run_camera

    run_camera(config)
