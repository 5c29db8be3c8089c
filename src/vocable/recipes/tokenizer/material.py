"""Everything that training reads, prepared once and kept on disk: audio, teacher features, word times."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch

from vocable.data.augment import AugmentConfig, Augmenter
from vocable.data.bank import HOP
from vocable.data.crops import Features, Pool
from vocable.data.noise import corpus_noise, levelled_in_band
from vocable.data.pairs import Repeats
from vocable.data.rivals import Rivals
from vocable.data.sources import gather
from vocable.data.transcripts import Tier, align_pool
from vocable.formats.word_times import WordTimes, read_ctm, read_word_times, write_ctm
from vocable.models.feature_tokenizer import Head
from vocable.models.tokenizer import TokenizerConfig
from vocable.nn import mel
from vocable.recipes.tokenizer import variants
from vocable.recipes.tokenizer.config import FeatureRecipe, PairConfig, TeacherConfig
from vocable.recipes.tokenizer.phones import PhoneLoss, phone_labels
from vocable.recipes.tokenizer.sampling import Sampler
from vocable.recipes.tokenizer.teacher import joined, sample_frames, stored_features
from vocable.values.errors import VocableError
from vocable.values.folders import name_from
from vocable.values.signals import Floats

log = logging.getLogger(__name__)
Recipe = TypeVar("Recipe", bound=FeatureRecipe)
_ALIGNER_DIMENSIONS = 96
_LATE_SECONDS = 0.1
_HEAD_STEP_FRAMES, _HEAD_WINDOW_STEPS = 2, 32
_TIERS = ("words", "phones")


@dataclass(frozen=True, eq=False)
class Labelled:
    """Speech, with each utterance's words and phones."""

    pool: Pool
    words: Tier
    phones: Tier

    def _repeats(self, tier: Tier, runs: tuple[int, ...], skew: float) -> Repeats | None:
        repeats = Repeats(self.pool, tier, runs, skew) if runs else None
        return repeats if repeats and repeats.types else None

    def sampler(self, pairs: PairConfig, tempo: float, model: TokenizerConfig | None = None) -> Sampler:
        """For `model`'s steps, or for a head."""
        words = self._repeats(self.words, pairs.word_runs, pairs.skew)
        phones = self._repeats(self.phones, pairs.phone_runs, pairs.skew)
        steps = (model.stack * mel.HOP / HOP, model.window // model.stack) if model else None
        step_frames, window_steps = steps or (_HEAD_STEP_FRAMES, _HEAD_WINDOW_STEPS)
        return Sampler(
            self.pool, words, phones, pairs, step_frames, window_steps, tempo, Rivals(self.pool, self.phones)
        )

    def phone_loss(self, dimension: int) -> PhoneLoss:
        return PhoneLoss(dimension, phone_labels(self.pool.entries, self.phones))


class Material(Generic[Recipe]):
    def __init__(self, recipe: Recipe, data: Path, cache: Path, device: torch.device) -> None:
        self.recipe, self.data, self.cache, self.device = recipe, data, cache, device
        self.sources, self.pool = gather(recipe.corpora, data, cache)
        # Before the teacher runs, so that wrong word times are refused in seconds.
        self._given = [self._given_times(number) for number in range(len(self.sources))]

    def prepare(self) -> "Material[Recipe]":
        """Fill the cache with all that is slow to make."""
        _ = self.noise, self.labelled
        if self.recipe.teacher:
            self.features(self.for_head.pool)
        return self

    def _given_times(self, number: int) -> WordTimes | None:
        source, entries = self.sources[number], self.pool.banks[number].entries
        if source.word_times is None:
            if source.language is None and any(entry.text for entry in entries):
                raise VocableError(f"to align the transcripts of {source.path}, give its language (or 'letters')")
            return None
        path = self.data / source.word_times
        times = read_word_times(path)
        if not any(entry.name in times for entry in entries):
            raise VocableError(f"{path} names no recording of {source.path}: it must use their ids, or else stems")
        if len({entry.name for entry in entries}) < len(entries):
            raise VocableError(f"files in {source.path} share a stem, so {path} cannot tell them apart")
        for entry in entries:
            for word in times.get(entry.name, []):
                if word.end > entry.seconds + _LATE_SECONDS:
                    raise VocableError(
                        f"{path}: {word.label!r} ends at {word.end:.2f} s, but {entry.name} lasts {entry.seconds:.2f} s"
                    )
        return times

    @property
    def teacher(self) -> TeacherConfig:
        if self.recipe.teacher is None:
            raise VocableError("aligning transcripts needs a [teacher]: add one, or give each corpus its word_times")
        return self.recipe.teacher

    def features(self, pool: Pool) -> list[Features]:
        return [stored_features(pool, backbone, self.device) for backbone in self.teacher.backbones]

    def _aligned(self, number: int, tier: str) -> Path:
        name = f"{self.teacher.backbones[0].name}.{self.sources[number].language}.{tier}.ctm"
        return self.pool.banks[number].folder / name

    @torch.no_grad()
    def _align(self, numbers: list[int]) -> None:
        """Write word and phone times into these banks."""
        features = [stored_features(self.pool, self.teacher.backbones[0], self.device)]
        sample = sample_frames(features, self.pool)
        head = Head(sample.shape[1], 0, min(_ALIGNER_DIMENSIONS, sample.shape[1])).fit(sample)
        languages = [source.language if number in numbers else None for number, source in enumerate(self.sources)]
        tiers = align_pool(self.pool, languages, lambda number: head.project(joined(features, number)).numpy())
        # Another run may be using the times that are already there.
        for number in (number for number in numbers if not self._aligned(number, "words").exists()):
            own = np.flatnonzero(self.pool.bank_of == number)
            for name, tier in zip(_TIERS[::-1], tiers[::-1], strict=True):
                write_ctm(self._aligned(number, name), {self.pool.entries[n].key: tier[n] for n in own})

    @cached_property
    def labelled(self) -> Labelled:
        banks = self.pool.banks
        spoken = [n for n, bank in enumerate(banks) if self._given[n] is None and any(x.text for x in bank.entries)]
        if not all(self._aligned(number, "words").exists() for number in spoken):
            self._align(spoken)
        words: Tier = []
        phones: Tier = []
        for number, (bank, given) in enumerate(zip(banks, self._given, strict=True)):
            own = [read_ctm(self._aligned(number, tier)) if number in spoken else {} for tier in _TIERS]
            words += [given.get(x.name, []) if given else own[0].get(x.key, []) for x in bank.entries]
            phones += [own[1].get(x.key, []) for x in bank.entries]
        return Labelled(self.pool, words, phones)

    @cached_property
    def for_head(self) -> Labelled:
        """With the copies that the head's settings ask for."""
        recipe, head, plain, copies = self.recipe, self.teacher.head, self.labelled, []

        def folder(kind: str, *settings: object) -> Path:
            names = [bank.folder.name for bank in self.pool.banks]
            facts = names, self.pool.weights.sum(), self.teacher.backbones[0].name
            return self.cache / f"{kind}-{name_from((facts, settings))}"

        if head and head.degraded_hours:
            place = folder("degraded", head.degraded_hours, recipe.augment, recipe.noise, recipe.seed)
            augmenter = self.augmenter()
            copies.append(variants.degraded_bank(place, self.pool, plain.words, augmenter, head.degraded_hours))
        if head and head.cut_hours:
            place = folder("words", head.cut_hours, recipe.pairs.word_runs, recipe.pairs.skew, plain.words)
            words = plain.sampler(recipe.pairs, 1.0).repeats_of_words()
            copies.append(variants.word_bank(place, self.pool, words, head.cut_hours))
        banks, weights = [bank for bank, _ in copies], [weight for _, weight in copies]
        tiers = (
            [*tier, *(own for bank in banks for own in variants.carried_over(tier, bank))]
            for tier in (plain.words, plain.phones)
        )
        return Labelled(self.pool.extended(banks, weights), *tiers)

    @cached_property
    def noise(self) -> Floats:
        recipe = self.recipe
        folder = self.data / recipe.noise if recipe.noise else None
        return levelled_in_band(corpus_noise(folder, len(self.pool.entries), recipe.seed))

    def augmenter(self, config: AugmentConfig | None = None) -> Augmenter:
        bands = self.recipe.model.bands if isinstance(self.recipe.model, TokenizerConfig) else 1
        return Augmenter(config or self.recipe.augment, bands, self.noise)
