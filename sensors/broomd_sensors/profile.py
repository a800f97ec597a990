"""Camera profiles: what a camera's lines look like when nothing else says."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from broomd_sensors.arrays import Floats
from broomd_sensors.envi.header import MAX_BANDS, MAX_SAMPLES
from broomd_sensors.errors import InputError
from broomd_sensors.settings import Settings, load_yaml
from broomd_sensors.wavelengths import to_nanometres

_FOLDER = Path(__file__).with_name("profiles")


class Profile(Settings):
    name: str = "camera"
    samples: int = Field(gt=0, le=MAX_SAMPLES)
    """Pixels across a line."""
    bands: int = Field(gt=0, le=MAX_BANDS)
    """Bands in a line, after the camera's own binning."""
    saturation: PositiveFloat | None = None
    """Counts at or above this are clipped."""
    wavelength_polynomial: tuple[float, ...] | None = Field(default=None, min_length=2, max_length=8)
    """c0, c1, ... of λ = c0 + c1 i + c2 i² ... in nm, for the zero-based band i."""
    wavelengths_nm: tuple[PositiveFloat, ...] | None = None
    """One for each band, instead of the polynomial."""

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        if self.wavelengths_nm is not None and self.wavelength_polynomial is not None:
            raise ValueError("give wavelengths_nm or wavelength_polynomial, not both")
        if self.wavelengths_nm is not None and len(self.wavelengths_nm) != self.bands:
            raise ValueError(f"wavelengths_nm has {len(self.wavelengths_nm)} values for {self.bands} bands")
        return self

    def grid_nm(self) -> Floats | None:
        """The centre of each band, [bands]."""
        if self.wavelength_polynomial is not None:
            return np.polyval(self.wavelength_polynomial[::-1], np.arange(self.bands, dtype=np.float64))
        return None if self.wavelengths_nm is None else to_nanometres(np.array(self.wavelengths_nm))


def load_profile(name: str, folder: Path = Path()) -> Profile:
    """A built-in profile by name, or the user's own by its path from `folder`."""
    built_in = {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}
    path = built_in.get(name.lower(), folder / name)
    if not path.is_file():
        raise InputError(f"no profile '{name}'. Name a YAML file, or one of {', '.join(built_in)}.")
    return load_yaml(Profile, path)
