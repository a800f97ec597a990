"""`python -m broomd_exporters.water.rebuild [METHOD...]` trains the shipped weights again, from one seed."""

import shutil
import sys

import torch

from broomd_exporters.bundle import save_bundle
from broomd_exporters.water.outputs import SHIPPED
from broomd_exporters.water.training import train

SEED = 0
STEPS = {"default": 16_000, "paper": 7000}


def main(methods: list[str]) -> None:
    if unknown := set(methods) - set(STEPS):
        sys.exit(f"no method {unknown.pop()}; choose from {', '.join(STEPS)}")
    torch.set_num_threads(1)  # the order of sums, and so the weights, would depend on the cores
    for method in methods or STEPS:
        bundle = train(method, STEPS[method], SEED)
        shutil.rmtree(SHIPPED / method, ignore_errors=True)
        save_bundle(bundle, SHIPPED / method)
        print(SHIPPED / method)


if __name__ == "__main__":
    main(sys.argv[1:])
