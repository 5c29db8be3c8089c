"""What a HuBERT recipe file holds."""

from dataclasses import dataclass

from vocable.data.sources import Source
from vocable.models.hubert import HubertConfig
from vocable.training.loop import Schedule, check_stage_names
from vocable.training.optimizers import OptimizerConfig

PREVIOUS = "previous"


@dataclass(frozen=True)
class Labels:
    clusters: int
    model: str = "mfcc"  # whose frames are clustered: any backbone, or "previous" for the round before
    layer: int | None = None
    standardise: bool = False  # each dimension over the utterance, so that clusters follow the speaker less
    file: str | None = None  # in place of clustering: a fairseq .km file, with a line for each utterance
    rate: float = 50.0  # of the labels in that file

    def __post_init__(self) -> None:
        if not 2 <= self.clusters <= 65_536:
            raise ValueError("there must be 2 to 65,536 clusters")


@dataclass(frozen=True)
class Round:
    """Each round trains a new model."""

    name: str
    labels: Labels
    schedule: Schedule
    seconds: float  # in a batch, over all processes


@dataclass(frozen=True)
class HubertRecipe:
    model: HubertConfig
    optimizer: OptimizerConfig
    corpora: tuple[Source, ...]  # A token store may stand for a corpus.
    rounds: tuple[Round, ...]
    codec: str | None = None  # Without one, the model reads waveforms.
    crop_seconds: tuple[float, float] = (2.0, 15.6)  # Shorter utterances are left out.
    span: int = 10
    masked: float = 0.8
    seen_weight: float = 0.0  # of a frame that is not hidden, in the loss; a hidden one has 1
    projection: int = 256
    temperature: float = 0.1
    clip: float = 10.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_stage_names([own.name for own in self.rounds])
        if not self.rounds:
            raise ValueError("there must be rounds")
        if self.rounds[0].labels.model == PREVIOUS:
            raise ValueError("the first round has no previous one to take labels from")
        for labels in (own.labels for own in self.rounds if own.labels.model == PREVIOUS):
            if labels.layer is not None and not 1 <= labels.layer <= self.model.transformer.layers:
                raise ValueError(f"labels from layer {labels.layer}, of a model with {self.model.transformer.layers}")
