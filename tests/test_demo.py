"""A wheel, installed outside the checkout, runs the demo."""

import json
import os
import subprocess
import sys

from harness import ROOT


def test_the_demo_runs_from_a_wheel_and_finds_the_brick_in_every_tank(tmp_path):
    site = tmp_path / "site"
    install = [
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
    ]
    subprocess.run([sys.executable, "-m", *install, ROOT], check=True, capture_output=True)
    assert (site / "broomd" / "systemd" / "broomd@.service").is_file()
    assert (site / "broomd" / "web" / "static" / "index.html").is_file()

    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [site / "bin" / "broomd", "demo", "--headless"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "http://127.0.0.1:" in done.stdout, done.stdout + done.stderr
    assert "adapted" in done.stdout
    maps = tmp_path / "demo-output" / "maps"
    for scan, bricks in {**{f"L{level}": 1 for level in range(6)}, "lake": 0}.items():
        assert len(json.loads((maps / f"{scan}.detection.json").read_text())["objects"]) == bricks, scan
        assert all(
            (maps / f"{scan}.{stage}.png").is_file() for stage in ("detection", "segmentation", "water")
        )
