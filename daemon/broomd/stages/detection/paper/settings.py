"""Every constant of the paper's method. Defaults are the paper's, unless a field says otherwise.

Lengths (`_px`), areas and top shares are those of the paper's 800 × 800 scene and its large targets;
`Frame` scales them. A pair (a, b) stands for the factor a + b·x.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from broomd_exporters.detection.paper_schedules import Adaptation, ContextFit, FieldFit, Share, Teaching
from broomd_sensors.settings import Settings

LAST_LEVEL = 5
"""Later levels act as this one."""

Pair = tuple[NonNegativeFloat, NonNegativeFloat]
Triple = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
ByLevel = Annotated[tuple[Share, ...], Field(min_length=LAST_LEVEL, max_length=LAST_LEVEL)]
"""One value for each of L1 to L5."""
Shares = Annotated[tuple[Share, ...], Field(min_length=1)]


class Scaling(Settings):
    side_px: PositiveFloat = 800
    """Of the square scene for which the lengths are given."""
    target_share: float = Field(default=0.05, gt=0, le=1)
    """Ours, after the paper's core of 5%. A smaller target shrinks the top shares and its own lengths."""
    tail: float = Field(default=0.005, ge=0, lt=0.5)
    """Eq. 8 clips this share at each end."""
    sample_px: PositiveInt = 16384
    """For medians, deviations and PCA. The paper takes 50,000 to 100,000."""
    correlation_px: PositiveInt = 50000


class Illumination(Settings):
    """Spatial-field correction, Eq. 9 to 12."""

    fit: FieldFit = FieldFit()
    tail: float = Field(default=0.01, ge=0, lt=0.5)
    excluded_share: Share = 0.08
    side: int = Field(default=256, ge=8)
    smoothing: PositiveFloat = 5.0
    """In pixels of the image of that side."""
    line_smoothing_px: PositiveFloat = 1.5
    strength: NonNegativeFloat = 0.7
    gain_limits: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.4)


class Semantic(Settings):
    weights: Triple = (0.4, 0.2, 0.4)
    """Eq. 15: abundance, prior and prototype."""


class Contrast(Settings):
    """Eq. 16 to 20."""

    enabled: bool = True
    affinity_share: Share = 0.01
    turning_level: float = 1.5
    level_scale: PositiveFloat = 0.75
    affinity_scale: PositiveFloat = 0.003
    max_logit: PositiveFloat = 8.0
    magnitude_weight: Share = 0.15


class Context(Settings):
    """Eq. 21."""

    enabled: bool = True
    fit: ContextFit = ContextFit()
    stride_px: PositiveFloat = 5
    """Ours. The network and the decoder see one pixel in this many each way; the paper's is 1."""
    patches_per_px: PositiveFloat = 12000 / 800**2
    background_share: Share = 0.7
    windows_px: tuple[PositiveFloat, PositiveFloat] = (5, 31)
    learned_weight: Share = 0.35


class Stripes(Settings):
    """Eq. 22, 42 and 43."""

    smoothing_px: PositiveFloat = 5
    branch_strength: NonNegativeFloat = 1.0
    final_strength: NonNegativeFloat = 0.75
    confidence_cost: Share = 0.5
    least_confidence: Share = 0.02


class Quality(Settings):
    """One branch's global factor: the coefficient of each term that Eq. 28 to 30 use."""

    base: float
    memory: float
    stability: float = 0.10
    stripes: float
    agreement: float = 0
    disagreement: float = 0
    early_agreement: float = 0
    core: float = 0
    polarity: float = 0
    cue_correlation: float = 0
    limits: tuple[Share, Share] = (0.05, 1.0)


class SemanticQuality(Quality):
    base: float = 0.15
    memory: float = 0.25
    stripes: float = -0.20
    agreement: float = 0.15
    early_agreement: float = 0.20
    core: float = 0.45


class ContrastQuality(Quality):
    base: float = 0.20
    memory: float = 0.40
    stripes: float = -0.25
    disagreement: float = 0.20
    polarity: float = 0.15


class ContextQuality(Quality):
    base: float = 0.03
    memory: float = 0.25
    stripes: float = -0.40
    cue_correlation: float = 0.20
    limits: tuple[Share, Share] = (0.01, 0.08)


class Fusion(Settings):
    """Eq. 23 to 36."""

    equal_weights: bool = False
    semantic: SemanticQuality = SemanticQuality()
    contrast: ContrastQuality = ContrastQuality()
    context: ContextQuality = ContextQuality()
    core_share: Share = 0.05
    core_quality_range: tuple[float, float] = (0.80, 0.92)
    veto_correlation: float = -0.25
    veto_quality_gap: NonNegativeFloat = 0.35
    veto_factor: Share = 0.2
    power: NonNegativeFloat = 4
    certainty: Pair = (0.25, 0.75)
    stability: Pair = (0.45, 0.55)
    history: Pair = (0.45, 0.55)
    least_reliability: PositiveFloat = 1e-4


class Recall(Settings):
    """Response memory, Eq. 37 to 39."""

    enabled: bool = True
    max_weight: Share = 0.9
    confidence: Pair = (0.35, 0.65)
    disagreement: Pair = (0.75, 0.25)


class Propagation(Settings):
    """Eq. 40 to 42."""

    feature_scale: PositiveFloat = 0.05
    stripe_cost: NonNegativeFloat = 2
    least_confidence: Share = 0.05
    self_weight: PositiveFloat = 2
    blend: Share = 0.1


class Anchors(Settings):
    """Eq. 44 to 49."""

    shares: ByLevel = (0.010, 0.0125, 0.015, 0.020, 0.025)
    least_area_px: PositiveInt = 512
    agreement: Pair = (0.35, 0.65)
    conflict_agreement: Share = 0.6
    conflict_confidence: Share = 0.6
    conflict_factor: Share = 0.5
    least_weight: float = Field(default=0.05, gt=0, le=1)


class Prototype(Settings):
    """Eq. 53 and 54."""

    frozen: bool = False
    share: Share = 0.01
    least_area_px: PositiveInt = 64
    momentum: Share = 0.9


class Halo(Settings):
    """Core–halo calibration, at the end of section 3.3."""

    strengths: ByLevel = (0, 0, 0, 0.05, 0.20)
    core_share: Share = 0.03
    smoothing_px: PositiveFloat = 60
    least_correlation: float = 0.98
    max_quality_loss: float = 0.05
    least_gap_kept: float = 0.98


class Retention(Settings):
    """Ours: the taught pixels that travel with the model, of each class."""

    replay_px: PositiveInt = 4096
    held_out_px: PositiveInt = 1024
    held_out_share: float = Field(default=0.2, gt=0, le=0.5)
    max_auroc_loss: float = 0.05
    """Adapted weights that lose more on the held-out pixels are rejected."""


class Preset(Settings):
    """What RG-OBS assumes of a material. Areas are multiples of the taught one."""

    decay_px: PositiveFloat
    radius_px: PositiveFloat
    caps: Pair
    """Soft and hard."""
    small_caps: Pair | None = None
    """For a target under `Search.small_area_px`."""
    rescue: Pair | None = None
    """An object below the first is grown, and one above the second is trimmed."""
    weak_support: Pair
    """(f, w)"""
    floors: Pair
    """(s, b)"""


PRESETS = {
    "brick": Preset(
        decay_px=25,
        radius_px=32,
        caps=(3.5, 5.0),
        rescue=(0.75, 4.0),
        weak_support=(0.50, 0.50),
        floors=(0.82, 0.86),
    ),
    "stone": Preset(
        decay_px=40,
        radius_px=45,
        caps=(4.0, 6.0),
        small_caps=(3.0, 4.5),
        rescue=(0.50, 3.0),
        weak_support=(0.55, 0.52),
        floors=(0.90, 0.92),
    ),
    "generic": Preset(
        decay_px=30, radius_px=35, caps=(4.0, 6.0), weak_support=(0.55, 0.52), floors=(0.86, 0.88)
    ),
}


class Gate(Settings):
    """Eq. 57."""

    enabled: bool = True
    responses: tuple[Share, Share] = (0.2, 0.4)
    max_shares: tuple[Share, Share] = (0.10, 0.05)
    max_component: PositiveFloat = 5


class Search(Settings):
    """Eq. 58 and 59. Areas are multiples of the taught one."""

    seed_shares: Shares = (0.002, 0.003, 0.005, 0.007, 0.010)
    seeds_per_share: PositiveInt = 5
    growth_shares: Shares = (0.08, 0.10, 0.12, 0.15, 0.18, 0.20, 0.25, 0.30)
    core_reach_px: NonNegativeFloat = 7
    closing_px: NonNegativeFloat = 3
    """Ours: the radius for closing a candidate, and for trimming its whiskers."""
    band_px: PositiveFloat = 5
    small_area_px: PositiveInt = 30000
    least_area: PositiveFloat = 0.35
    fallback_area: NonNegativeFloat = 0.25
    mean_weights: Triple = (0.18, 0.27, 0.40)
    """Of the response, the seed score and the support."""
    support_quantile: Share = 0.95
    area_weight: NonNegativeFloat = 0.15
    area_ratio_scale: float = Field(default=8, gt=1)
    boundary_weight: NonNegativeFloat = 0.5
    boundary_limit: NonNegativeFloat = 0.2
    penalties: Triple = (0.65, 0.30, 0.10)
    """For an area out of bounds, for excess over the soft cap, and for touching the border."""


class Refinement(Settings):
    """Seeded graph refinement (SGR)."""

    enabled: bool = True
    first_level: int = 4
    iterations: PositiveInt = 24
    radius_px: PositiveFloat = 35
    threshold: Share = 0.52
    anchoring: Share = 0.15
    """Ours: the share of each pixel's own evidence in each iteration."""


class Protection(Settings):
    """Eq. 60, and the two paragraphs after it."""

    boundary: bool = True
    far_weight: Share = 0.08
    support_quantiles: tuple[Share, Share] = (0.80, 0.65)
    boundary_quantiles: tuple[Share, Share] = (0.70, 0.60)
    smoothing_px: PositiveFloat = 1.5
    rescued_weak_support: Pair = (0.35, 0.08)
    rescued_floor: Share = 0.92
    reach_px: NonNegativeFloat = 30
    inside: Pair = (0.18, 0.82)
    outside: Pair = (0.08, 0.64)
    sure_probability: Share = 0.55


class Suppression(Settings):
    """RG-OBS, section 3.4."""

    enabled: bool = True
    preset: Literal["brick", "stone", "generic"] | Preset = "generic"
    gate: Gate = Gate()
    search: Search = Search()
    sgr: Refinement = Refinement()
    protection: Protection = Protection()

    @property
    def material(self) -> Preset:
        return PRESETS[self.preset] if isinstance(self.preset, str) else self.preset


class PaperSettings(Settings):
    route: Literal["progressive", "direct", "none"] = "progressive"
    """CTP-DA; each level straight from L0 (Direct-DA); or the taught autoencoder's abundance alone."""
    teaching: Teaching = Teaching()
    adaptation: Adaptation = Adaptation()
    retention: Retention = Retention()
    scaling: Scaling = Scaling()
    illumination: Illumination = Illumination()
    semantic: Semantic = Semantic()
    contrast: Contrast = Contrast()
    context: Context = Context()
    stripes: Stripes = Stripes()
    fusion: Fusion = Fusion()
    memory: Recall = Recall()
    propagation: Propagation = Propagation()
    anchors: Anchors = Anchors()
    prototype: Prototype = Prototype()
    halo: Halo = Halo()
    rg_obs: Suppression = Suppression()
