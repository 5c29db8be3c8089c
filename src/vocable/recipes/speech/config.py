"""What a speech recipe file holds."""

from dataclasses import dataclass, field

from vocable.data.sources import Source
from vocable.models.speech.config import SpeechConfig
from vocable.recipes.speech.synthetic import SyntheticVoice
from vocable.training.loop import Schedule, check_stage_names
from vocable.training.optimizers import OptimizerConfig


@dataclass(frozen=True)
class SpeechStage:
    name: str
    schedule: Schedule
    seconds: float  # of speech in a batch
    offline: bool = False  # all the text comes first, whatever the model's interleave
    text_dropout: float = 0.1  # 1 makes an unconditional phase
    feedback_noise: float = 0.0  # the most that is added to the steps that the model reads back
    noise_scale: tuple[float, float] | None = None  # of the head's noise, falling along a cosine; else the model's
    continuity: float = 0.0
    codec_layers: int = 0  # how many of the codec's last encoder layers learn too


@dataclass(frozen=True)
class SpeechRecipe:
    model: SpeechConfig
    optimizer: OptimizerConfig
    stages: tuple[SpeechStage, ...]
    corpora: tuple[Source, ...]
    codec: str = "codec"
    synthetic: tuple[SyntheticVoice, ...] = ()  # They speak words from the first corpus's transcripts.
    lexicon: str | None = None  # in CMUdict's form, under the data folder
    guesser: Schedule = field(default_factory=lambda: Schedule(1500, 30, end=0.0))
    voices: tuple[str, ...] = ()  # speakers to offer by name; by default, those with the most speech
    longest_seconds: float = 12.0
    encoder_window: float | None = None  # seconds; latents are faded together from windows that overlap by half
    seed: int = 0

    def __post_init__(self) -> None:
        check_stage_names([stage.name for stage in self.stages])
        if (self.model.reading == "phonemes") != bool(self.lexicon):
            raise ValueError("phonemes need a lexicon, and nothing else takes one")
        if not self.model.level:
            raise ValueError("training brings all speech to one level, so level must be true")
        if self.stages and (scales := self.stages[-1].noise_scale) and scales[1] != self.model.noise_scale:
            raise ValueError("the last stage's noise_scale must end at the model's")
        if any(stage.codec_layers for stage in self.stages) and self.model.latents != "continuous":
            raise ValueError("codec_layers needs continuous latents")
