"""The one place where ONNX Runtime is imported and its sessions are opened. No torch here."""

import ctypes
import functools
import os
from typing import Literal

from broomd_sensors.arrays import Array
from broomd_sensors.cores import usable_cores
from broomd_sensors.errors import InputError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
import onnxruntime

Device = Literal["auto", "cpu", "cuda"]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class Graph:
    """An open ONNX graph. Call it with its inputs by name; it returns its outputs in order."""

    def __init__(self, content: bytes, device: Device = "cpu", threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or usable_cores()
        options.log_severity_level = 3
        # Idle threads would otherwise spin, and take the line path's core.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [CUDA, CPU] if device != "cpu" and _cuda_ready() else [CPU]
        self._session = onnxruntime.InferenceSession(content, options, providers=providers)
        # Asked for CUDA that it cannot load, ONNX Runtime only logs, and goes on with the CPU.
        self.provider: str = self._session.get_providers()[0]
        if device == "cuda" and self.provider != CUDA:
            raise no_cuda()
        self.inputs: dict[str, list[int | str | None]] = {
            entry.name: entry.shape for entry in self._session.get_inputs()
        }

    def __call__(self, **inputs: Array) -> list[Array]:
        return self._session.run(None, inputs)


def require_device(device: Device) -> None:
    """Fail at the start, and not at the first cube."""
    if device == "cuda" and not _cuda_ready():
        raise no_cuda()


def no_cuda() -> InputError:
    return InputError(
        "device is cuda, but ONNX Runtime cannot use a GPU here. "
        "Install the NVIDIA driver and broomd's `cuda` extra, or set the device to auto."
    )


@functools.cache
def _cuda_ready() -> bool:
    """Asks the driver first: on a machine without a GPU, trying the provider is slow and noisy."""
    if CUDA not in onnxruntime.get_available_providers():
        return False
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0:
        return False
    onnxruntime.preload_dlls()
    return True
