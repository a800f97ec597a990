"""The IOPE-IPD paper's Tables 1–3 again: its network and its baseline IOPE-Net on six Jerlov waters.

    python benchmarks/water_jerlov.py jerlov.csv

The table has columns water_type, wavelength_nm, a_per_m and b_per_m. As in the paper, Jerlov's total
scattering stands in for bb, the spectra come from Eq. 3, and each network is trained on the very spectra that
it is judged on.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from broomd_exporters.water.networks import IopeIpd, decoder, encoder, encoder_input
from broomd_exporters.water.training import optimise, reconstruction_loss
from broomd_sensors.arrays import Floats
from broomd_sensors.optics.bins import NODES_NM, interpolation_weights
from broomd_sensors.optics.constants import Bands, bands_at
from broomd_sensors.optics.equations import above_surface, deep_rrs
from broomd_sensors.optics.paper import Constituents, PaperModel

TYPES = ("IB", "II", "III", "1C", "3C", "5C")
STEPS, SEED = 1500, 0


class IopeNet(nn.Module):
    """The same encoder, with decoders that give a and bb band by band and no model to bind them."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoders = encoder(), nn.ModuleList(decoder() for _ in range(2))

    def forward(self, rrs: Tensor) -> tuple[Tensor, ...]:
        """[spectra, nodes] to a and bb, each [nodes, spectra]."""
        features = self.encoder(encoder_input(rrs))
        return tuple(nn.functional.softplus(branch(features)).T for branch in self.decoders)


def read_jerlov(path: Path) -> tuple[Floats, Floats, Floats]:
    """Wavelengths in 400–700 nm, then a and b as [bands, types]."""
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None)
    table = table[(table["wavelength_nm"] >= 400) & (table["wavelength_nm"] <= 700)]
    rows = np.stack([table[table["water_type"] == name] for name in TYPES], axis=1)
    return rows["wavelength_nm"][:, 0].astype(float), rows["a_per_m"], rows["b_per_m"]


def errors(true: Floats, found: Floats) -> dict[str, Floats]:
    """Eq. 16–18 for [bands, types], each [types]."""
    cosine = (true * found).sum(axis=0) / np.linalg.norm(true, axis=0) / np.linalg.norm(found, axis=0)
    return {
        "MSE": ((true - found) ** 2).mean(axis=0),
        "SAD": np.arccos(cosine.clip(-1, 1)),
        "REP": (np.abs(true - found) / true).mean(axis=0),
    }


def trained(network: nn.Module, properties: Callable[[], tuple[Tensor, Tensor]], rrs: Floats) -> list[Floats]:
    """a and bb as [bands, types], after training on Eq. 15 alone."""
    measured = torch.tensor(rrs, dtype=torch.float32)
    optimise(
        network, lambda: reconstruction_loss(measured, deep_rrs(*properties())), STEPS, 3e-3, lambda _: None
    )
    return [values.detach().numpy() for values in properties()]


def main(path: Path) -> None:
    wavelengths_nm, a, b = read_jerlov(path)
    rrs = deep_rrs(a, b)
    on_nodes = torch.tensor((interpolation_weights(wavelengths_nm, NODES_NM) @ above_surface(rrs)).T).float()
    to_bands = torch.tensor(interpolation_weights(NODES_NM, wavelengths_nm))
    bands, model = Bands(*torch.tensor(np.array(bands_at(wavelengths_nm[:, None]))).float()), PaperModel()
    torch.manual_seed(SEED)
    bound, free = IopeIpd(), IopeNet()

    def by_model() -> tuple[Tensor, Tensor]:
        water = Constituents(*bound(on_nodes))
        return model.absorption(water, bands, torch.exp, torch.log), model.backscattering(
            water, bands, torch.exp
        )

    def by_band() -> tuple[Tensor, Tensor]:
        free_a, free_bb = free(on_nodes)
        return to_bands @ free_a, to_bands @ free_bb

    print(" " * 28 + "".join(f"{name:>10}" for name in TYPES))
    for name, network, properties in (("IOPE-IPD", bound, by_model), ("IOPE-Net", free, by_band)):
        found_a, found_bb = trained(network, properties, rrs)
        pairs = {"spectrum": (rrs, deep_rrs(found_a, found_bb)), "a": (a, found_a), "bb": (b, found_bb)}
        for quantity, pair in pairs.items():
            for metric, values in errors(*pair).items():
                print(f"{f'{name} {quantity} {metric}':28}" + "".join(f"{value:10.5f}" for value in values))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
