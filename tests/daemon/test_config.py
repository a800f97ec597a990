import pytest

from broomd.config import load_config
from broomd_sensors.errors import InputError
from harness import ROOT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cube: {line: 5}", "cube: unknown key 'line'; did you mean 'lines'"),
        ("lines: tcp://0.0.0.0:5570", "not a loopback"),
        ("results: tcp://*:5571", "not a loopback"),
        ("http: example.org:80", "not a loopback"),
        ("results: tcp://127.0.0.1:5570", "port of their own"),
        ("crop: {samples: [9, 3]}", "start < stop"),
        ("detection: {method: mf}", "signature"),
        ("sensor: {profile: pika}", "pika-xc2"),
        ("device: cpu\ndevice: cuda", "again on line 2"),
        ("crop:\n\tnm: 3", "line 2"),
        ("a: &a [1]\nb: *a", "aliases"),
        ("[" * 500, "nested deeper"),
        ("- lines", "dictionary"),
    ],
)
def test_a_bad_config_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=f"c.yaml.*{cause}"):
        load_config(tmp_path / "c.yaml")


def test_paths_are_relative_to_the_file_and_empty_keys_keep_their_defaults(tmp_path):
    (tmp_path / "c.yaml").write_bytes("\ufeffcube:\r\nrecord:\r\ndetection: {model: brïck}\r\n".encode())
    config = load_config(tmp_path / "c.yaml")
    assert (config.detection.model, config.state_dir) == (tmp_path / "brïck", tmp_path / "state")
    assert (config.cube.lines, config.record.dir) == (1000, tmp_path / "scans")


def test_a_leading_zero_is_not_octal(tmp_path):
    (tmp_path / "c.yaml").write_text("crop: {samples: [00, 0640]}")
    assert load_config(tmp_path / "c.yaml").crop.samples == (0, 640)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_the_example_configs_load(path):
    assert load_config(path).detection is not None
