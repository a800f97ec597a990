import os

import pytest
from hypothesis import settings

from broomd.threads import stop_spinning

stop_spinning()

from harness import SHARED, Daemon  # noqa: E402

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real captures in ../shared/data are not here")
    return SHARED


@pytest.fixture
def daemon(tmp_path):
    """Call it with config keys to start a real daemon, which is stopped after the test."""
    started = []

    def start(**config):
        started.append(Daemon(tmp_path / f"daemon{len(started)}", config))
        return started[-1].start()

    yield start
    for each in started:
        each.close()
