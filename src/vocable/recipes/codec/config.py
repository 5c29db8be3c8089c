"""What a codec recipe file holds."""

from dataclasses import dataclass, field
from typing import Literal

from vocable.data.sources import Source
from vocable.models.own_codec import CodecConfig
from vocable.nn.discriminators import DiscriminatorConfig
from vocable.nn.sound_losses import DAC_WINDOWS
from vocable.training.loop import Schedule, check_stage_names
from vocable.training.optimizers import OptimizerConfig


@dataclass(frozen=True)
class CodecStage:
    """A loss with weight 0 is left out."""

    name: str
    schedule: Schedule
    batch: int
    frames: int  # in each clip
    quantizer: Literal["on", "off", "refit"] = "on"  # refit starts it afresh from the encoder's latents
    dropout: float = 0.5  # the share of clips that use only their first stages
    train: Literal["all", "decoder"] = "all"
    spectrum: float = 0.0  # on the spectral decoder's magnitudes, before any sound is made
    loudness: float = 0.0  # the same distance, on the sound
    mel: float = 0.0
    windows: tuple[int, ...] = DAC_WINDOWS  # of the last two
    commitment: float = 0.0
    codebook: float = 0.0
    feature: float = 0.0
    adversarial: float = 0.0
    judged: int | None = None  # how many clips of a batch the discriminators see; all by default

    @property
    def is_adversarial(self) -> bool:
        return bool(self.feature or self.adversarial)

    def __post_init__(self) -> None:
        if not (self.spectrum or self.loudness or self.mel):
            raise ValueError("a stage needs spectrum, loudness or mel")


@dataclass(frozen=True)
class SoundConfig:
    """What is done to a clip before the codec hears it. The result is also the target."""

    level_db: tuple[float, float] = (-16.0, -16.0)  # the range of its root mean square, below full scale
    phase_shift: bool = False
    speed: float = 1.0  # the largest change of speed and pitch, as a ratio
    noise: float = 0.0  # the chance that other sound is mixed in
    noise_alone: float = 0.0  # the chance that it replaces the speech


@dataclass(frozen=True)
class CodecRecipe:
    model: CodecConfig
    optimizer: OptimizerConfig
    corpora: tuple[Source, ...]
    stages: tuple[CodecStage, ...]
    sound: SoundConfig = field(default_factory=SoundConfig)
    discriminators: DiscriminatorConfig = field(default_factory=DiscriminatorConfig)
    discriminator_optimizer: OptimizerConfig = field(default_factory=lambda: OptimizerConfig(1e-4, betas=(0.8, 0.99)))
    clip: float = 1000.0
    noise: str | None = None  # a folder of sound that is not speech, under the data folder
    seed: int = 0

    def __post_init__(self) -> None:
        check_stage_names([stage.name for stage in self.stages])
        if not self.model.spectral and any(stage.spectrum for stage in self.stages):
            raise ValueError("the spectrum loss needs [model.spectral]")
