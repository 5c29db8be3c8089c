"""`Reviewer`: saved terms, their hits, and what a listener decided about each."""

import io
import wave
from pathlib import Path

import numpy as np

from vocable.api.library import Index
from vocable.audio.decode import has_sound
from vocable.audio.encode import wav_bytes
from vocable.index.review import Review, Term
from vocable.values.signals import Audio
from vocable.values.spans import Hit, Query, Span, same_utterance

_SHARPENING_HITS = 8


def _from_wav(data: bytes) -> Audio:
    with wave.open(io.BytesIO(data)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return Audio(np.divide(samples[None], 32767, dtype=np.float32), file.getframerate())


class Reviewer:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.saved = Review(index.store)

    def terms(self) -> list[Term]:
        return self.saved.terms()

    def add_example(self, name: str, example: Span | Audio) -> int:
        """Keep a spoken example under a term's name, and return the term's number."""
        from vocable.index.queries import spoken_part

        speech = spoken_part(example, self.index.tokenizer.clock.sample_rate)
        centred = speech.samples - speech.samples.mean()
        return self.saved.add_example(name, wav_bytes(Audio(centred * 0.9 / np.abs(centred).max(), speech.rate)))

    def hits(self, term: int, top: int | None = None, min_score: float | None = None) -> list[Hit]:
        """Every decided hit, and the `top` undecided ones. Accepted hits join the examples, and sharpen the query."""
        name, examples = self.saved.examples(term)
        decisions = sorted(self.saved.decisions(term), key=lambda decision: -decision.score)
        accepted = [decision for decision in decisions if decision.accepted]
        spread = accepted[:: max(len(accepted) - 1, 0) // _SHARPENING_HITS + 1]
        spoken: list[Span | Audio] = [_from_wav(wav) for wav in examples.values()]
        spoken += [hit.span for hit in spread if has_sound(hit.file)]
        found = self.index.search(Query(name, tuple(spoken), optional=True), top and top + len(decisions), min_score)
        decided: dict[Path, list[Hit]] = {}
        for decision in decisions:
            decided.setdefault(decision.file, []).append(decision)
        fresh = [hit for hit in found if not any(same_utterance(hit, other) for other in decided.get(hit.file, []))]
        return decisions + fresh[:top]

    def decide(self, term: int, hit: Hit, accepted: bool | None) -> None:
        """Accept or reject a hit; None takes the decision back."""
        self.saved.decide(term, hit, accepted)

    def accepted(self, term: int | None = None) -> list[Hit]:
        """The accepted hits of one term, or of all, in the order of the recordings."""
        terms = [known.id for known in self.terms()] if term is None else [term]
        hits = [decision for number in terms for decision in self.saved.decisions(number) if decision.accepted]
        return sorted(hits, key=lambda hit: (hit.query, hit.file, hit.start))
