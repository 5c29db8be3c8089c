"""Text in, sound out: a network with its reading, its voices and its codec."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vocable.audio.activity import active_range
from vocable.audio.decode import listen
from vocable.audio.pieces import skip
from vocable.data.sentences import LONGEST_SENTENCE, next_sentence, transcript, words
from vocable.models.codec import Codec
from vocable.models.speech.config import END, Sampling, SpeechConfig
from vocable.models.speech.generation import Line, Script, Stop, gaussian_noise, generate
from vocable.models.speech.network import SpeechNetwork
from vocable.models.speech.reading import Reading
from vocable.values.errors import VocableError
from vocable.values.signals import Audio, Floats
from vocable.values.spans import Span

_LEVEL = 0.06  # root mean square, of all that a model learns from or is prompted with
_BATCH, _BLOCK_STEPS = 6, 16
_PAUSE_SECONDS = 0.25
_PROMPT_SECONDS = (0.5, 10.0)
_PROMPT_SHARE = 0.45  # of a model's positions
_FASTEST_CHARACTERS = 22  # in a second of speech


@dataclass(frozen=True, eq=False)
class Voice:
    steps: Tensor  # [step, stack * latent]
    text: str = ""  # what they say
    is_prefix: bool = False  # The text to be spoken begins with what they say.


def levelled(samples: Floats) -> Floats:
    centred = samples - samples.mean()
    return (centred * min(_LEVEL / (centred.std() + 1e-9), 1 / (np.abs(centred).max() + 1e-9))).astype(np.float32)


def codec_latents(codec: Codec, config: SpeechConfig, samples: Floats) -> Floats:
    """[sample] -> [frame, dimension], of the kind that the model writes"""
    latents = codec.embed(samples[None])
    return (codec.quantise(latents, config.codebooks) if config.latents == "codes" else latents)[0]


@dataclass(eq=False)
class Speech:
    """Iterate over it for [1, sample] blocks, each as soon as it is made. `stops` fills as sentences end."""

    rate: int
    blocks: Iterator[Floats] = field(default_factory=lambda: iter(()))
    stops: list[Stop] = field(default_factory=list)
    seconds: float = 0.0

    def __iter__(self) -> Iterator[Floats]:
        for block in self.blocks:
            self.seconds += block.shape[1] / self.rate
            yield block

    def audio(self) -> Audio:
        if not (blocks := list(self)):
            raise VocableError("this speech has been read or written already: keep its audio, or speak again")
        return Audio(np.concatenate(blocks, axis=1), self.rate)


@dataclass(frozen=True, eq=False)
class Speaker:
    network: SpeechNetwork
    reading: Reading
    codec: Codec
    voices: dict[str, Voice]  # The first is the default.

    def voice(self, given: str | Path | Span | Audio | None, text: str = "", is_prefix: bool = False) -> Voice | None:
        """By name, or from a recording. Unless the model takes prompts without text, `text` is what it says."""
        config, rate = self.network.config, self.codec.clock.sample_rate
        if given is None:
            return next(iter(self.voices.values()), None)
        if isinstance(given, str) and given in self.voices:
            return self.voices[given]
        if isinstance(given, str | Path) and not Path(given).is_file():
            raise VocableError(f"the voice {given} is neither a file nor a name ({', '.join(self.voices) or 'none'})")
        if is_prefix if config.prompt_steps else not (text or is_prefix):
            wanted = "a sample of the voice, not a prefix" if is_prefix else "the prompt's words too: give --voice-text"
            raise VocableError(f"this model needs {wanted}")
        audio = listen(Span(Path(given)) if isinstance(given, str | Path) else given, rate, _PROMPT_SECONDS[1])
        samples = max(audio.samples, key=lambda channel: float(channel.std()) if len(channel) else 0)
        if not config.prompt_steps and audio.seconds > _PROMPT_SECONDS[1]:
            raise VocableError(f"a voice prompt with text may last {_PROMPT_SECONDS[1]:g} s at most")
        if config.prompt_steps and len(samples):
            samples = samples[slice(*active_range(samples, rate))]
        if len(samples) < _PROMPT_SECONDS[0] * rate or np.ptp(samples) == 0:
            raise VocableError(f"the voice prompt is silent, or holds under {_PROMPT_SECONDS[0]:g} s of speech")
        frames = codec_latents(self.codec, config, levelled(samples) if config.level else samples)
        steps = self.network.space.steps(torch.tensor(frames, device=self.network.device))
        return Voice(steps[: config.prompt_steps or None], text, is_prefix)

    def say(self, text: str | Iterable[str], voice: Voice | None = None, sampling: Sampling | None = None) -> Speech:
        """A whole string is spoken in batches. Pieces are read only as they are needed, and sound leaves at once."""
        sampling, voice = sampling or Sampling(), voice or self.voice(None)
        if sampling.speed != 1 and not self.network.timing:
            raise VocableError("this model does not plan its timing, so it has no --speed")
        speech, streams = Speech(self.codec.clock.sample_rate), not isinstance(text, str)
        source = words([text] if isinstance(text, str) else text, self.network.config.english)
        latents = self._latents(source, streams, voice, sampling, speech.stops)
        # A prompt that the speech continues is decoded with it, and then cut off.
        lead = self._frames(voice.steps) if voice and not self.network.config.prompt_steps else None
        blocks = self.codec.decode_stream(latents if lead is None else chain([lead], latents), eager=streams)
        speech.blocks = skip(0 if lead is None else lead.shape[1] * self.codec.clock.hop, blocks)
        return speech

    def _frames(self, steps: Tensor) -> Floats:
        return self.network.space.frames(steps)[None].cpu().numpy()

    def _line(self, sentence: Iterable[str], voice: Voice | None, sampling: Sampling, number: int, lazy: bool) -> Line:
        config = self.network.config
        if voice and not config.prompt_steps and not voice.is_prefix:
            sentence = chain(transcript(voice.text, config.english), sentence)
        symbols = self.reading.symbols(sentence)
        script = Script(symbols if lazy else list(symbols), self.network, sampling.speed)
        seed = int(np.random.default_rng([sampling.seed % 2**64, number]).integers(2**62))
        return Line(script, voice.steps if voice else torch.zeros(0), gaussian_noise(config.noise, seed))

    def _latents(
        self, source: Iterator[str], streams: bool, voice: Voice | None, sampling: Sampling, stops: list[Stop]
    ) -> Iterator[Floats]:
        config, clock = self.network.config, self.codec.clock
        quiet = np.zeros((1, round(_PAUSE_SECONDS * clock.frame_rate) * clock.hop), np.float32)
        pause, has_spoken = self.codec.quantise(self.codec.embed(quiet)), False
        block = config.interleave[1] if config.interleave else _BLOCK_STEPS
        while True:
            # Without a voice, or after a prefix, the first sentence becomes the prompt. It must leave room for more.
            carries, said, lines = voice is None or voice.is_prefix, list[str](), list[Line]()
            longest = LONGEST_SENTENCE * min(sampling.speed, 1) / (2 if voice is None else 1)
            least = len(voice.steps) / clock.frame_rate * _FASTEST_CHARACTERS if voice and voice.is_prefix else 0
            while len(lines) < (1 if streams or carries else _BATCH) and (own := next_sentence(source, longest, least)):
                line = self._line(_noted(own, said), voice, sampling, len(stops) + len(lines), streams)
                lines += [line] if line.script.up_to(2)[-1] != END else []
            if not lines:
                break
            made: list[list[Tensor]] = [[] for _ in lines]
            sent, expected = [0] * len(lines), len(stops) + len(lines)
            for step in generate(self.network, lines, sampling):
                stops += [step.stop] if step.stop else []
                made[step.line] += [] if step.stop else [step.latents]
                # A stream leaves in blocks that end where the model next waits for text; a batch leaves at its end.
                if (streams and not len(made[0]) % block) or len(stops) == expected:
                    for number, steps in enumerate(made):
                        if steps[sent[number] :]:
                            yield from [pause] * (has_spoken and not sent[number])
                            yield self._frames(torch.stack(steps[sent[number] :]))
                            sent[number], has_spoken = len(steps), True
            lines[0].script.up_to(config.positions)  # After a stop at the limit, the next sentence starts cleanly.
            if carries and made[0]:
                whole = torch.cat([*([voice.steps] if voice else []), torch.stack(made[0])])[
                    : config.prompt_steps or None
                ]
                fits = len(whole) <= config.positions * _PROMPT_SHARE
                voice = Voice(whole, " ".join(said)) if fits and stops[-1] == "the end of the text" else None
        if not has_spoken:
            cause = "the model made no sound" if stops else "the text holds no word that this model can say"
            raise VocableError(f"stopped at once: {cause}")


def _noted(sentence: Iterable[str], said: list[str]) -> Iterator[str]:
    for word in sentence:
        said.append(word)
        yield word
