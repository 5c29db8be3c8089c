"""How alike the tokens of one word are in two voices, and whether tone and vowel length survive."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vocable.data.crops import Pool
from vocable.data.pairs import Repeats
from vocable.data.transcripts import Tier
from vocable.evaluation.jaccard import bigrams
from vocable.index.queries import unit
from vocable.metrics.codes import normalised_entropy
from vocable.nn.warping import warp_path
from vocable.values.protocols import Tokenizer
from vocable.values.signals import Floats

_PAIRS, _TRIPLES = 5000, 3000
_CONTRASTS: dict[str, Callable[[str], str]] = {
    "tone": lambda word: re.sub(r"\d", "", word),
    # IPA's mark, and romanised Japanese's long vowels. Pinyin's ou, before its tone's digit, is another vowel.
    "length": lambda word: re.sub(r"\u02d0|(?<=([aeiou]))\1|(?<=o)u(?!\d)", "", word),
}


@dataclass(frozen=True, eq=False)
class _Encoded:
    pool: Pool
    tokenizer: Tokenizer
    codes: list[NDArray[np.integer]]  # [frame, book] for each utterance

    def between(self, number: int, start: float, end: float) -> NDArray[np.integer]:
        """Times count bank frames."""
        first, last = (round(max(x, 0) * len(self.codes[number]) / self.pool.frames[number]) for x in (start, end))
        return self.codes[number][min(first, len(self.codes[number]) - 1) : max(last, first + 1)]

    def vectors(self, number: int, start: float, end: float) -> Floats:
        codes = self.between(number, start, end).T
        return unit(np.sum([book[own] for book, own in zip(self.tokenizer.codebooks, codes, strict=True)], axis=0))


def jaccard(one: Sequence[Hashable] | np.ndarray, other: Sequence[Hashable] | np.ndarray) -> float:
    return len(set(one) & set(other)) / max(len({*one, *other}), 1)


def _consistency(encoded: _Encoded, words: Tier) -> dict[str, float]:
    repeats, voices = Repeats(encoded.pool, words, (1,), 0.0), [x.speaker or x.name for x in encoded.pool.entries]
    if not repeats.types:
        return {}
    pairs, rows = repeats.draw(_PAIRS, np.random.default_rng(0)), []
    for numbers, spans in zip(pairs.utterances, pairs.spans, strict=True):
        if voices[numbers[0]] != voices[numbers[1]]:
            one, other = (encoded.between(n, *span)[:, 0] for n, span in zip(numbers, spans, strict=True))
            rows.append((jaccard(one, other), jaccard(bigrams(one), bigrams(other))))
    return dict(zip(("unigram Jaccard", "bigram Jaccard"), np.mean(rows, axis=0).tolist(), strict=True)) if rows else {}


def _likeness(one: Floats, other: Floats) -> float:
    cosines = one @ other.T
    return float(cosines[*warp_path(cosines).T].mean())


def _told_apart(encoded: _Encoded, words: Tier, blur: Callable[[str], str]) -> list[bool]:
    """For each triple, whether a word is nearer to another utterance of itself than to its minimal pair."""
    families: dict[str, dict[str, list[tuple[int, float, float]]]] = defaultdict(lambda: defaultdict(list))
    for number, (entry, own) in enumerate(zip(encoded.pool.entries, words, strict=True)):
        for word in own:
            families[blur(word.label)][word.label].append((number, *entry.frames_of(word)))
    contrasts = [
        (same, other)
        for family in families.values()
        for same in family.values()
        for other in family.values()
        if other is not same and len(same) > 1
    ]
    random, verdicts = np.random.default_rng(0), []
    for same, other in contrasts[:: len(contrasts) // _TRIPLES + 1] * max(
        min(_TRIPLES // max(len(contrasts), 1), 3), 1
    ):
        places = *(same[n] for n in random.choice(len(same), 2, replace=False)), other[random.integers(len(other))]
        if len({number for number, *_ in places}) == 3:
            asked, right, wrong = (encoded.vectors(*place) for place in places)
            verdicts.append(_likeness(asked, right) > _likeness(asked, wrong))
    return verdicts


def measure_tokens(tokenizer: Tokenizer, pool: Pool, words: Tier) -> dict[str, float]:
    waveforms = (np.pad(pool.waveform(n), tokenizer.clock.context, "edge") for n in range(len(pool.entries)))
    encoded = _Encoded(pool, tokenizer, [tokenizer.encode(waveform).codes for waveform in waveforms])
    tokens, size = np.concatenate([codes[:, 0] for codes in encoded.codes]), len(tokenizer.codebooks[0])
    figures = _consistency(encoded, words) | {"entropy": normalised_entropy(np.bincount(tokens, minlength=size))}
    for name, blur in _CONTRASTS.items():
        if verdicts := _told_apart(encoded, words, blur):
            figures |= {f"{name} told apart": float(np.mean(verdicts)), f"{name} triples": len(verdicts)}
    return figures
