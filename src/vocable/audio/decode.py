"""Decoding through PyAV, in blocks, on the clock that a player shows."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags

from vocable.audio.endings import ogg_is_unfinished, wav_surplus
from vocable.audio.pieces import skip
from vocable.values.errors import VocableError
from vocable.values.signals import SPEECH_RATE, Audio, Floats, to_steps
from vocable.values.spans import Span

MAX_HOURS = 500
_BLOCK_SAMPLES = 1 << 18
_GAP_SECONDS = 0.04  # Smaller steps in the timestamps are rounding.
_SPLICE_SECONDS = 10.0  # In a broadcast stream, players close a larger jump.
_SEEK_FROM_SECONDS = 30.0
_PREROLL_SECONDS = 2  # Lossy decoders and the resampler need a run-up.
_UNFINISHED = "cut short or never finished"
_NO_STATED_LENGTH = {"mp3", "aac", "ac3", "eac3", "dts", "amr"}  # FFmpeg guesses theirs from the bit rate.
_JOINABLE = Flags.ts_discont.value
_LOUDEST = 2.0**32  # Float files are sometimes saved on an integer scale.


class UnreadableAudio(VocableError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause = path, cause

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        """So that it can come back from a Ray worker."""
        return type(self), (self.path, self.cause)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong while a file is read is that file's fault, and stops nothing else."""
    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableAudio(path, f"cannot be decoded as audio ({error.strerror})") from error
    except OSError as error:
        raise UnreadableAudio(path, (error.strerror or str(error)).lower()) from error


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    with reading(path):
        if path.exists() and not path.is_file():
            raise UnreadableAudio(path, "is not a regular file")
        if not path.stat().st_size:
            raise UnreadableAudio(path, "is empty")
        # FFmpeg gets an open file and no protocol, so no name or playlist can lead it anywhere else.
        options = {"protocol_whitelist": "none", "ignore_length": str(int(wav_surplus(path) > 0))}
        with open(path, "rb") as file, av.open(file, "r", options=options, buffer_size=1 << 18) as container:
            if not container.streams.audio:
                raise UnreadableAudio(path, "holds no sound")
            yield container


class Track:
    """One audio stream of a file. After `blocks` has run out, `problem` says what could not be read."""

    def __init__(self, path: Path, container: InputContainer, number: int, first_channel: int) -> None:
        self.path = path
        self.first_channel = first_channel
        self.problem: str | None = None
        self._container = container
        self._stream = container.streams.audio[number]
        self._origin = (container.start_time or 0) / av.time_base
        self.channels = self._stream.cctx.channels if self._stream.cctx else 0

    @property
    def rate(self) -> int:
        return self._stream.cctx.sample_rate

    @property
    def stated_seconds(self) -> float | None:
        stream, container = self._stream, self._container
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - self._origin
        # Beside a picture, the sound may well end before the file does.
        return container.duration / av.time_base if container.duration and len(container.streams) == 1 else None

    def blocks(self, rate: int = SPEECH_RATE, start: float = 0.0, length: float | None = None) -> Iterator[Floats]:
        """Yield [channel, sample] blocks from `start` on, with silence wherever the stream has a gap.

        `length`, the seconds that a whole decode gave, shows whether a stream can be sought in.
        """
        self._check_length(self.stated_seconds or 0)
        with reading(self.path):
            frames = self._frames()
            opening = list(islice(frames, 2))
            frames, begin = chain(opening, frames), 0
            if opening and opening[0].time is not None:
                self._origin = min(self._origin, opening[0].time)
                if self._can_seek(start, length):
                    begin = int(start) - _PREROLL_SECONDS  # At a whole second, samples of every rate fall together.
                    frames = self._frames_from(begin, opening[0], opening[-1].samples)
            yield from skip(to_steps(start, rate) - begin * rate, self._resample(self._gapless(frames, begin), rate))

    def span_blocks(self, span: Span, rate: int, length: float | None = None) -> Iterator[Floats]:
        wanted = sys.maxsize if span.end is None else to_steps(span.end, rate) - to_steps(span.start, rate)
        for block in self.blocks(rate, span.start, length):
            yield block[:, :wanted]
            if (wanted := wanted - block.shape[1]) <= 0:
                return

    def _can_seek(self, start: float, length: float | None) -> bool:
        form, stated = self._container.format.name, (self._container.duration or 0) / av.time_base
        compressed_wav = form == "wav" and not self._stream.cctx.codec.name.startswith("pcm")
        if not _SEEK_FROM_SECONDS < start < stated or compressed_wav:
            return False  # A seek in compressed WAV trusts a byte rate that is often wrong.
        if not self._may_be_joined:
            return True
        return form == "ogg" if length is None else abs(length - stated) < 1

    def _frames_from(self, begin: int, first: av.AudioFrame, frame_size: int) -> Iterator[av.AudioFrame]:
        """Seek, and yield frames from second `begin` to the sample."""
        self._container.seek(round((begin - _PREROLL_SECONDS + self._origin) * av.time_base))
        frames, rate = self._frames(), first.sample_rate
        second_frame = to_steps((first.time or 0) - self._origin, rate) + first.samples
        for frame in frames:
            sample = to_steps((frame.time or 0) - self._origin, rate)
            # Matroska rounds times to milliseconds; the frame size gives the sample back.
            error = math.remainder(sample - second_frame, frame_size)
            if abs(error) < (self._stream.time_base or 0) * rate:
                sample -= round(error)
            if sample + frame.samples > begin * rate:
                yield _drop_samples(frame, begin * rate - sample) if sample <= begin * rate else frame
                yield from frames

    @property
    def _may_be_joined(self) -> bool:
        """Such files can be joined end to end, after which their timestamps jump."""
        return bool(self._container.format.flags & _JOINABLE)

    def _frames(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self._container.demux(self._stream):
                if packet.is_corrupt:
                    self.problem = _UNFINISHED
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.problem = "damaged in places"
        except av.FFmpegError:
            self.problem = "cut short or damaged"

    def _gapless(self, frames: Iterator[av.AudioFrame], begin: int) -> Iterator[av.AudioFrame]:
        """Yield frames that follow each other without a hole, from second `begin` of the player's clock."""
        clock, origin = float(begin), self._origin
        for frame in frames:
            time, rate, is_first = frame.time, frame.sample_rate, clock == begin
            gap = 0.0 if time is None else time - origin - clock
            restarts = gap < (-_GAP_SECONDS if self._may_be_joined else -_SPLICE_SECONDS)
            if restarts or (gap > _SPLICE_SECONDS and not is_first and self._may_be_joined):
                origin += gap
            elif gap > (0 if is_first else _GAP_SECONDS):
                self._check_length(clock + gap)
                yield from _silence(frame, to_steps(gap, rate))
                clock += gap
            elif gap < -_GAP_SECONDS:
                if to_steps(-gap, rate) >= frame.samples:
                    continue
                frame = _drop_samples(frame, to_steps(-gap, rate))
            clock += frame.samples / rate
            yield frame
        self.problem = self._shortfall(clock) or self.problem

    def _shortfall(self, seconds: float) -> str | None:
        form, stated = self._container.format.name, self.stated_seconds
        guessed = form in _NO_STATED_LENGTH and not self._stream.start_time  # An MP3's own header also sets its start.
        if stated and not guessed and seconds < stated - max(0.5, 0.01 * stated):
            return f"cut short: {seconds:.1f} s of {stated:.1f} s could be read"
        if wav_surplus(self.path) or (form == "ogg" and ogg_is_unfinished(self.path)):
            return _UNFINISHED
        return None

    def _check_length(self, seconds: float) -> None:
        if seconds > MAX_HOURS * 3600:
            raise UnreadableAudio(self.path, f"lasts over {MAX_HOURS} hours: split it")

    def _resample(self, frames: Iterator[av.AudioFrame], rate: int) -> Iterator[Floats]:
        """Gather frames first: a call to the resampler costs more than decoding one frame does."""
        layout = self._stream.cctx.layout
        frame = next(frames, None)
        while frame is not None:
            fifo, resampler = av.AudioFifo(), av.AudioResampler("flt", layout, rate, threads=1)
            while frame is not None:
                frame.pts = None
                try:
                    fifo.write(frame)
                except ValueError:
                    break  # Joined files can change their rate or channels midway.
                if fifo.samples >= _BLOCK_SAMPLES:
                    yield from map(_to_array, resampler.resample(fifo.read()))
                frame = next(frames, None)
            for rest in (fifo.read(), None) if fifo.samples else (None,):
                yield from map(_to_array, resampler.resample(rest))


def _to_array(frame: av.AudioFrame) -> Floats:
    samples = frame.to_ndarray().reshape(frame.samples, -1).T.astype(np.float32, order="C")
    if not -_LOUDEST < samples.min() <= samples.max() < _LOUDEST:
        samples[~(np.abs(samples) < _LOUDEST)] = 0
    return samples


def _blank_like(frame: av.AudioFrame, samples: int) -> av.AudioFrame:
    blank = av.AudioFrame(frame.format, frame.layout, samples)
    blank.sample_rate, blank.time_base = frame.sample_rate, frame.time_base or Fraction(1, frame.sample_rate)
    return blank


def _silence(like: av.AudioFrame, samples: int) -> Iterator[av.AudioFrame]:
    zero = b"\x80" if like.format.name.startswith("u8") else b"\0"
    for done in range(0, samples, _BLOCK_SAMPLES):
        frame = _blank_like(like, min(_BLOCK_SAMPLES, samples - done))
        for plane in frame.planes:
            plane.update(zero * plane.buffer_size)
        yield frame


def _drop_samples(frame: av.AudioFrame, count: int) -> av.AudioFrame:
    fifo = av.AudioFifo()
    frame.pts = None
    fifo.write(frame)
    if count:
        fifo.read(count)
    rest = fifo.read()
    assert rest is not None
    rest.pts = None
    return rest


def tracks(path: Path) -> Iterator[Track]:
    """Yield each audio stream in turn. Channel numbers run on from one stream to the next."""
    number, count, first_channel = 0, 1, 1
    while number < count:
        with _open(path) as container:
            count = len(container.streams.audio)
            track = Track(path, container, number, first_channel)
            if track.channels:
                yield track
        number, first_channel = number + 1, first_channel + track.channels
    if first_channel == 1:
        raise UnreadableAudio(path, "holds no sound that FFmpeg can decode")


def has_sound(path: Path) -> bool:
    try:
        with _open(path):
            return True
    except UnreadableAudio:
        return False


def read_audio(span: Span, rate: int | None = SPEECH_RATE, length: float | None = None) -> Audio:
    """Decode a span into memory: its channel, or all of them. With no `rate`, the file keeps its own.

    Knowing the recording's `length` in seconds speeds up a late span of a broadcast stream.
    """
    rows: list[Floats] = []
    for track in tracks(span.file):
        rate = rate or track.rate
        blocks = [np.zeros((track.channels, 0), np.float32), *track.span_blocks(span, rate, length)]
        rows.extend(np.concatenate(blocks, axis=1))
    if span.channel is not None:
        if not 1 <= span.channel <= len(rows):
            raise UnreadableAudio(span.file, f"has no channel {span.channel}")
        rows = [rows[span.channel - 1]]
    longest = max(map(len, rows))
    return Audio(
        np.stack([np.pad(row, (0, longest - len(row))) for row in rows]), rate or SPEECH_RATE, span.file, span.start
    )


def resample(audio: Audio, rate: int) -> Audio:
    """Samples that are already in memory, treated as decoded ones are."""
    rows = []
    for channel in np.atleast_2d(np.asarray(audio.samples, np.float32)):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channel[None]), "flt", "mono")
        frame.sample_rate = audio.rate
        resampler = av.AudioResampler("flt", "mono", rate, threads=1)
        parts = [_to_array(part)[0] for given in (frame, None) for part in resampler.resample(given) if len(channel)]
        rows.append(np.concatenate([np.zeros(0, np.float32), *parts]))
    return Audio(np.stack(rows), rate, audio.source, audio.start)


def listen(example: Span | Audio, rate: int, longest: float) -> Audio:
    """Reading stops just past `longest` seconds, so a whole recording given by mistake can be refused at once."""
    if isinstance(example, Audio):
        return resample(example, rate)
    limit = example.start + longest + 1
    end = limit if example.end is None else min(example.end, limit)
    return read_audio(Span(example.file, example.start, end, example.channel), rate)
