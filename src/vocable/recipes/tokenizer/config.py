"""What a tokenizer recipe file holds."""

from dataclasses import dataclass, field
from typing import Literal

from vocable.data.augment import AugmentConfig
from vocable.data.sources import Source
from vocable.models.backbones import Backbone
from vocable.models.tokenizer import CodeConfig, TokenizerConfig
from vocable.training.loop import Schedule, check_stage_names
from vocable.training.optimizers import OptimizerConfig


@dataclass(frozen=True)
class PairConfig:
    word_runs: tuple[int, ...] = (1,)  # how many consecutive words make a unit
    phone_runs: tuple[int, ...] = ()  # the same for phones, where transcripts were aligned here
    phone_share: float = 0.0
    skew: float = 0.0  # 0 draws every type equally often, 1 every occurrence
    tight: bool = False  # cut the anchor out of its context, as a user's query is
    align_on: Literal["teacher", "input", "embedding"] = "input"  # in stages; a head aligns on its own output
    least_agreement: float = -1.0  # stages drop pairs whose aligned frames have a lower mean cosine
    negatives: int = 30
    temperature: float = 0.2


@dataclass(frozen=True)
class Stage:
    """A loss with weight 0 is left out. Without `contrast`, batches are random crops instead of pairs."""

    name: str
    schedule: Schedule
    batch: int
    distil: float = 0.0
    contrast: float = 0.0
    phones: float = 0.0  # classifying frames, where transcripts were aligned here
    commitment: float = 0.0
    ctc: float = 0.0  # as a share of the contrastive term
    prediction: float = 0.0
    balance: float = 0.0
    ranking: float = 0.0
    rivals: int = 0  # how many anchors also get a clip of nearly the same phones, which `ranking` must put second
    code_temperature: float = 0.1
    archive: AugmentConfig | None = None  # replaces [augment] for the clips that stand for the archive, not the query

    def __post_init__(self) -> None:
        on_pairs = self.ctc or self.prediction or self.balance or self.ranking or self.rivals
        if not (self.distil or self.contrast) or (on_pairs and not self.contrast):
            raise ValueError("a stage needs distil or contrast, and every other loss on pairs needs contrast")
        if self.archive and self.archive.tempo != 1:
            raise ValueError("tempo belongs in [augment], where it applies to every clip")


@dataclass(frozen=True)
class HeadConfig:
    schedule: Schedule
    width: int = 768
    batch: int = 64
    phones: float = 0.0
    ranking: float = 0.0
    rivals: int = 0
    degraded_hours: float = 0.0  # The backbones also hear so much of the speech through [augment]'s noise and lines,
    cut_hours: float = 0.0  # and so many hours of words with no context.


@dataclass(frozen=True)
class TeacherConfig:
    backbones: tuple[Backbone, ...]  # Their frames are joined. Transcripts are aligned on the first.
    head: HeadConfig | None = None  # trained on word pairs; without one, principal components stand in

    def __post_init__(self) -> None:
        if not self.backbones:
            raise ValueError("a teacher needs a backbone")


@dataclass(frozen=True, kw_only=True)
class FeatureRecipe:
    """The teacher itself becomes the tokenizer."""

    model: CodeConfig
    corpora: tuple[Source, ...]
    teacher: TeacherConfig | None = None
    pairs: PairConfig = field(default_factory=PairConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    noise: str | None = None  # a folder of recorded noise, under the data folder
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.teacher:
            raise ValueError("[teacher] is missing")


@dataclass(frozen=True, kw_only=True)
class TokenizerRecipe(FeatureRecipe):
    model: TokenizerConfig
    optimizer: OptimizerConfig
    stages: tuple[Stage, ...]
    start: str | None = None  # a model whose weights training begins with

    def __post_init__(self) -> None:
        check_stage_names([stage.name for stage in self.stages])
        if not self.teacher and (self.pairs.align_on == "teacher" or any(stage.distil for stage in self.stages)):
            raise ValueError("distil, and align_on = 'teacher', need a [teacher]")
