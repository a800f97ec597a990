"""How long the field method takes on a simulated 800 × 800 × 181 cube: python benchmarks/field_speed.py"""

import functools
import statistics
import timeit
from dataclasses import replace

from broomd.stages.detection.method import METHODS
from broomd_exporters.runtime import Graph
from broomd_sensors.simulator.scenarios import scans_of
from field_runs import taught_bundle
from scenes import DEVELOPMENT, labelled

SIDE = 800
RUNS = 3


def measure() -> dict[str, float]:
    """Teaching once, with its exports; the median response, adaptation and single line's scores."""
    scans = scans_of("fixed", DEVELOPMENT[0].setup(lines=SIDE, samples=SIDE))
    clear, murky = labelled(scans[0]), labelled(scans[4]).cube
    start = timeit.default_timer()
    taught = taught_bundle(clear.cube, clear.mask)
    teach_s = timeit.default_timer() - start
    method, trainer = METHODS["field"].load(), METHODS["field"].load_trainer("cpu")
    detector, lines = method.open_detector(taught, "cpu"), Graph(taught.graphs["lines"], "cpu", threads=1)
    timed = {  # a copy of the cube has nothing cached
        "response_s": (lambda: detector.respond(replace(murky), None), RUNS),
        "adaptation_s": (lambda: method.adapt(taught, taught, replace(murky), trainer), RUNS),
        "line_s": (functools.partial(lines, lines=murky.values[:1]), 500),
    }
    return {"teach_s": teach_s} | {
        name: statistics.median(timeit.repeat(work, number=1, repeat=runs))
        for name, (work, runs) in timed.items()
    }


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:16}{value:10.4g}")
