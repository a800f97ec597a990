"""Lines a second of OpenHSI's crop, correct and store, in process: python openhsi_peer.py LINES.npy

Run it with a Python that has `openhsi`. Its frames are [samples, bands]; turning them is not timed.
"""

import statistics
import sys
import time
from contextlib import redirect_stdout

import numpy as np

with redirect_stdout(sys.stderr):
    from openhsi.data import CircArrayBuffer, DataCube

    frames = np.ascontiguousarray(np.load(sys.argv[1]).transpose(0, 2, 1))
    lines, samples, bands = frames.shape
    cube = DataCube(n_lines=lines, warn_mem_use=False)

# What its calibration file would supply.
cube.settings = {"row_slice": [0, samples], "luminance": 10_000}
cube.calibration = {"spec_rad_ref_luminance": 50_000}
cube.dark_current, cube.ref_luminance = (
    np.full((samples, bands), level, np.float32) for level in (100, 2900)
)
cube.spec_rad_ref = np.ones(bands, np.float32)
cube.tfm_list = [cube.crop, cube.dn2rad]
cube.dc = CircArrayBuffer((samples, lines, bands), axis=1, dtype=np.float32)

rates = []
for _ in range(4):
    began = time.perf_counter()
    for frame in frames:
        cube.put(frame)
    rates.append(lines / (time.perf_counter() - began))
print(statistics.median(rates[1:]))
