"""`broomd camera` as its own process, with only what the light install has."""

import json
import re
import signal
import subprocess
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness import PATIENCE_S, ROOT, until

POSIX_ONLY = ["fcntl", "resource", "pwd", "grp", "termios", "tty", "pty", "syslog"]
NO_NETWORK = ["unshare", "--map-root-user", "--net"]


@cache
def light(*drivers):
    """The command `broomd`, able to import only what the manual's light install brings."""
    manual = (ROOT / "docs" / "cameras.md").read_text()
    wanted, kept = [*re.search(r"pip install (numpy .*)", manual)[1].split(), *drivers], {"broomd"}
    for name in wanted:
        if (name := canonicalize_name(name)) not in kept:
            kept.add(name)
            needs = map(Requirement, requires(name) or [])
            wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    absent = [m for m, owners in _owners().items() if kept.isdisjoint(map(canonicalize_name, owners))]
    assert {"torch", "onnxruntime", "numba", "cv2"} <= set(absent)
    block = f"sys.modules.update(dict.fromkeys({absent + POSIX_ONLY}))"
    return sys.executable, "-c", f"import sys; {block}; from broomd.cli.main import main; main()"


_owners = cache(packages_distributions)


def run_light(*arguments, status=0, command=None):
    done = subprocess.run(
        [*(command or light()), *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def require_driver(package):
    """A driver looks for cameras, so it runs only where there is no network to look on."""
    try:
        requires(package)
    except PackageNotFoundError:
        pytest.skip(f"{package} is not installed")
    try:
        subprocess.run([*NO_NETWORK, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("an empty network namespace cannot be made here")


def write_config(folder, config):
    (path := folder / "camera.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return path


class CameraProcess:
    def __init__(self, config_path, command=None):
        self._log = config_path.with_name("camera.log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*(command or light()), "camera", "--config", config_path], stderr=log
            )

    def events(self, event, **keys):
        rows = [json.loads(row) for row in self._log.read_text().split("\n")[:-1] if row.startswith("{")]
        return [row for row in rows if (keys | {"event": event}).items() <= row.items()]

    def wait_for(self, event, count=1, **keys):
        def found():
            assert self.process.poll() is None, self._log.read_text()
            return self.events(event, **keys)[count - 1 :]

        return until(found)[0]

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop(signal.SIGKILL)
        print(self._log.read_text())
        assert "Traceback" not in self._log.read_text()
