"""From spoken examples to the one sequence of vectors that is searched for."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vocable.audio.activity import spoken_range
from vocable.audio.decode import listen
from vocable.index.kernels import REACH
from vocable.index.scan import match_block
from vocable.values.errors import VocableError
from vocable.values.machine import core_count
from vocable.values.protocols import Tokenizer
from vocable.values.signals import Audio, Floats, Latents
from vocable.values.spans import Query, Span

log = logging.getLogger(__name__)
SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 30.0
# (frames of delay, speed). Averaging over these evens out where frames fall, and some of the voice.
_VARIATIONS = ((1.0, 1.0), (0.5, 1.08), (1.5, 0.92))


def unit(vectors: Floats) -> Floats:
    return (vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)).astype(np.float32)


def spoken_part(example: Span | Audio, rate: int) -> Audio:
    """The speech in the example's loudest channel, without the silence around it."""
    name = f"the query {example}" if isinstance(example, Span) else "the query"
    audio = listen(example, rate, LONGEST_SECONDS)
    if isinstance(example, Span) and example.start and not audio.seconds:
        raise VocableError(f"{name} starts after the end of the recording")
    if audio.seconds > LONGEST_SECONDS:
        remedy = "name a span of it, as in talk.wav@12.3-13.1" if isinstance(example, Span) else "select just the word"
        raise VocableError(f"{name} is over {LONGEST_SECONDS:g} s long: {remedy}")
    if audio.seconds < SHORTEST_SECONDS:
        raise VocableError(f"{name} is too short: {audio.seconds:.2f} s, where {SHORTEST_SECONDS:g} s is the least")
    samples = max(audio.samples, key=lambda channel: float(np.diff(channel).std()))
    spoken = spoken_range(samples, audio.rate)
    if spoken is None:
        raise VocableError(f"{name} is silent, or holds only steady noise")
    if spoken[1] - spoken[0] < SHORTEST_SECONDS * rate:
        raise VocableError(f"{name} is too short: it holds under {SHORTEST_SECONDS:g} s of sound")
    return Audio(samples[None, spoken[0] : spoken[1]], rate, audio.source, audio.start + spoken[0] / rate)


def _by_telephone(samples: Floats, rate: int) -> Floats:
    size = 1 << (len(samples) + rate // 20).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / rate) + 1
    gains = ((1 + (hertz / 3500) ** 24) * (1 + (250 / hertz) ** 8)) ** -0.5
    centred = samples - samples.mean()  # An offset would become a click at each end.
    return np.fft.irfft(np.fft.rfft(centred, size) * gains, size)[: len(samples)].astype(np.float32)


def embed_example(example: Span | Audio, tokenizer: Tokenizer, each: Callable[..., Iterable[Latents]] = map) -> Floats:
    """[frame, dimension], of unit length: the mean over a few delays and speeds, and the telephone band."""
    samples, hop = spoken_part(example, tokenizer.clock.sample_rate).samples[0], tokenizer.clock.hop
    clips = [samples, _by_telephone(samples, tokenizer.clock.sample_rate)]
    for delay, speed in _VARIATIONS:
        times = np.arange(-delay * hop, len(samples) / speed) * speed
        clips.append(np.interp(times, np.arange(len(samples)), samples).astype(np.float32))
    plain, narrow, *varied = (unit(latents.vectors) for latents in each(tokenizer.embed, clips))
    total = plain + narrow
    for (delay, speed), vectors in zip(_VARIATIONS, varied, strict=True):
        places = ((np.arange(len(total)) + 0.5) / speed + delay - 0.5).clip(0, len(vectors) - 1)
        before, share = places.astype(np.int64), places[:, None] % 1
        total += (1 - share) * vectors[before] + share * vectors.take(before + 1, axis=0, mode="clip")
    return unit(total)


def merge(examples: Sequence[Floats]) -> Floats:
    """Average examples of one word, each warped onto the one of middling length."""
    by_length = sorted(examples, key=len)
    reference = by_length.pop(len(by_length) // 2)
    total = reference.copy()
    for example in by_length:
        frames = np.pad(example, ((REACH, 0), (0, 0)))
        matches = match_block(reference, frames, np.arange(REACH))
        total += frames[matches.paths[matches.similarities.argmax()]]
    return unit(total)


def embed_queries(queries: Sequence[Query], tokenizer: Tokenizer, quiet: bool = False) -> list[tuple[Query, Floats]]:
    """Each query that has a usable example, with its vectors. With `quiet`, the others are not reported."""
    usable, problems = [], []
    lone = sum(len(query.examples) for query in queries) == 1  # Then its variations are shared out instead.
    pool = ThreadPoolExecutor(core_count() + lone)  # Its thread only waits.
    try:
        each = pool.map if lone else map
        running = [[pool.submit(embed_example, x, tokenizer, each) for x in query.examples] for query in queries]
        for query, futures in zip(queries, running, strict=True):
            examples = []
            for future in futures:
                try:
                    examples.append(future.result())
                except VocableError as error:
                    if not query.optional:
                        raise
                    problems.append(error)
            if examples:
                usable.append((query, merge(examples)))
    finally:
        pool.shutdown(cancel_futures=True)
    for problem in [] if quiet else problems[0 if usable else 1 :]:
        log.warning("skipped %s", problem)
    if not usable:
        raise problems[0] if problems else VocableError("a query needs a spoken example")
    return usable
