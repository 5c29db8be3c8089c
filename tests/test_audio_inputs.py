"""Recordings as people really bring them."""

import os
import shutil
import socket
import tracemalloc
import wave

import numpy as np
import pytest
from speech import FORWARD, RATE, TALK, TALK_MIDDLES, WORDS, at, cut, forwards, joined, middles, save

from vocable import Audio, Index, Span, VocableError, read_audio
from vocable.audio.activity import spoken_range
from vocable.index.queries import embed_example
from vocable.models.torch_tokenizer import TorchTokenizer
from vocable.values.model_folders import find_model

OTHER, _ = joined("prompt01", "prompt04", "prompt05", "prompt10")
OTHER = OTHER[: len(TALK)]


def search(index, file):
    report = index.add(file)
    assert (report.skipped, report.partial) == ({}, {})
    return forwards(index)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "options"),
    [
        ("a.wav", "pcm_u8", 22050, {}),
        ("a.wav", "pcm_s16le", 8000, {}),
        ("a.wav", "pcm_s24le", 96000, {}),  # FFmpeg writes this with the extensible header.
        ("a.wav", "pcm_s32le", 48000, {}),
        ("a.wav", "pcm_f32le", 44100, {}),
        ("a.wav", "pcm_mulaw", 8000, {}),
        ("a.wav", "pcm_alaw", 8000, {}),
        ("a.wav", "adpcm_ima_wav", 22050, {}),
        ("a.flac", "flac", 44100, {}),
        ("a.mp3", "libmp3lame", 44100, {}),
        ("a.mp3", "libmp3lame", 8000, {"bit_rate": 32000}),  # Here the encoder's delay is 0.14 s.
        ("a.ogg", "flac", 16000, {}),
        ("a.opus", "libopus", 48000, {}),
        ("a.m4a", "aac", 44100, {}),
        ("a.aiff", "pcm_s16be", 16000, {}),
        ("a.wma", "wmav2", 44100, {"bit_rate": 64000}),
        ("a.mp4", "aac", 48000, {"video": True}),
        ("a.mov", "pcm_s16le", 48000, {"video": True}),
        ("a.mkv", "libopus", 48000, {"video": True}),
        ("a.ts", "mp2", 48000, {}),
        ("no extension", "flac", 16000, {"form": "flac"}),
        ("really-mp3.wav", "libmp3lame", 22050, {"form": "mp3"}),
    ],
)
def test_every_format_gives_the_same_hits(index, tmp_path, name, codec, rate, options):
    assert middles(search(index, save(tmp_path / name, TALK, codec, rate, **options))) == at(TALK_MIDDLES)


def test_sphere(index, tmp_path):
    fields = f"sample_rate -i {RATE}\nchannel_count -i 1\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
    header = f"NIST_1A\n   1024\n{fields}sample_count -i {len(TALK)}\nend_head\n".encode().ljust(1024)
    (tmp_path / "a.sph").write_bytes(header + (TALK * 30000).astype("<i2").tobytes())
    assert middles(search(index, tmp_path / "a.sph")) == at(TALK_MIDDLES)


@pytest.mark.parametrize(
    ("rows", "channels"),
    [
        ([OTHER, TALK], {2}),
        ([TALK, -TALK], {1}),
        ([0 * TALK, TALK], {2}),
        ([TALK / 4, TALK], {2}),
        ([TALK, 0.3 * np.roll(TALK, 80) + 0.01 * OTHER], {1, 2}),
        ([OTHER] * 5 + [0 * TALK] * 5 + [TALK, OTHER], {11}),
    ],
    ids=["a speaker a side", "opposite phase", "one dead side", "bleed", "heard on both sides", "twelve tracks"],
)
def test_channels_lose_nothing_and_repeat_nothing(index, tmp_path, rows, channels):
    hits = search(index, save(tmp_path / "call.wav", np.stack(rows), "pcm_f32le"))
    assert middles(hits) == at(TALK_MIDDLES)
    assert {hit.channel for hit in hits} <= channels


def test_separate_streams_are_channels(index, tmp_path):
    hits = search(index, save(tmp_path / "a.mkv", np.stack([OTHER, TALK]), "flac", tracks=True))
    assert [hit.channel for hit in hits] == [2, 2]


def test_a_copied_channel_is_stored_once(index, tmp_path):
    index.add(save(tmp_path / "a.wav", np.stack([TALK, -0.5 * TALK]), "pcm_f32le"))
    [segment] = (index.folder / "segments").iterdir()
    assert segment.stat().st_size < 1.1 * len(TALK) / RATE * 3.5e6 / 3600


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "flac"), ("a.mp4", "aac")])
def test_sound_that_starts_late_keeps_the_players_clock(index, tmp_path, name, codec):
    hits = search(index, save(tmp_path / name, TALK, codec, delay=2.5, video=True))
    assert middles(hits) == at(np.add(TALK_MIDDLES, 2.5))


def test_a_gap_keeps_the_players_clock(index, tmp_path):
    hits = search(index, save(tmp_path / "a.mkv", TALK, gap=(4.5, 40), video=True))
    assert middles(hits) == at(np.add(TALK_MIDDLES, [0, 40]))


@pytest.mark.parametrize(
    ("name", "codec", "rates"), [("mp3", "libmp3lame", (44100, 22050)), ("opus", "libopus", (48000,) * 2)]
)
def test_files_joined_end_to_end(index, tmp_path, name, codec, rates):
    parts = [save(tmp_path / f"{n}.{name}", TALK, codec, rate).read_bytes() for n, rate in enumerate(rates)]
    (file := tmp_path / f"both.{name}").write_bytes(b"".join(parts))
    index.add(file)
    hits = forwards(index)
    assert middles(hits) == at([*TALK_MIDDLES, *np.add(TALK_MIDDLES, len(TALK) / RATE)], 0.25)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_s16le", 44100),
        ("a.flac", "flac", 22050),
        ("a.mp3", "libmp3lame", 44100),
        ("a.opus", "libopus", 48000),
        ("a.m4a", "alac", 44100),
        ("a.mkv", "flac", 44100),
        ("a.webm", "libopus", 48000),
        ("a.ts", "mp2", 48000),
        ("a.wav", "adpcm_ima_wav", 22050),
    ],
)
def test_a_span_equals_that_slice_of_the_whole(tmp_path, name, codec, rate):
    file = save(tmp_path / name, np.tile(TALK, 5), codec, rate)
    whole = read_audio(Span(file)).samples
    for start, end in [(0.0, 0.4), (3.217, 4.5), (37.3001, 38.1)]:
        expected = whole[:, round(start * RATE) : round(end * RATE)]
        np.testing.assert_allclose(read_audio(Span(file, start, end)).samples, expected, atol=1e-4)


@pytest.mark.parametrize("size", [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\0\x7d\0\0"])
def test_a_wav_whose_sizes_were_never_filled_in(index, tmp_path, size):
    data = bytearray(save(tmp_path / "a.wav", TALK).read_bytes())
    where = data.index(b"data") + 4
    data[4:8] = data[where : where + 4] = size
    (tmp_path / "a.wav").write_bytes(data)
    index.add(tmp_path / "a.wav")
    assert middles(forwards(index)) == at(TALK_MIDDLES)


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [
        ("a.wav", "pcm_s16le", False),
        ("a.flac", "flac", False),
        ("a.mp3", "libmp3lame", False),
        ("a.opus", "libopus", False),
        ("a.mkv", "flac", True),
    ],
)
def test_a_file_cut_short_is_indexed_and_reported(index, tmp_path, name, codec, video):
    file = save(tmp_path / name, TALK, codec, video=video)
    os.truncate(file, file.stat().st_size * 6 // 10)
    assert "cut short" in index.add(file).partial[file]
    assert middles(forwards(index)) == at(TALK_MIDDLES[:1])


def test_a_whole_file_of_guessed_length_is_not_called_short(index, tmp_path):
    file = save(tmp_path / "a.aac", np.pad(TALK, (5 * RATE, 0)), "aac", 44100, form="adts")
    assert middles(search(index, file)) == at(np.add(TALK_MIDDLES, 5))


def test_tags_after_a_wavs_sound_are_not_sound(tmp_path):
    file = save(tmp_path / "a.wav", TALK)
    file.write_bytes(file.read_bytes() + b"iXML" + (5000).to_bytes(4, "little") + b"x" * 5000)
    assert read_audio(Span(file)).samples.shape == (1, len(TALK))


def test_tags_in_an_old_encoding_do_no_harm(tmp_path):
    file, title = save(tmp_path / "a.wav", TALK), "Ångström\0\0".encode("latin-1")
    tags = b"INFOINAM" + len(title).to_bytes(4, "little") + title
    file.write_bytes(file.read_bytes() + b"LIST" + len(tags).to_bytes(4, "little") + tags)
    assert read_audio(Span(file)).samples.shape == (1, len(TALK))


def test_a_file_that_fails_midway_stops_nothing_else(index, tmp_path):
    with wave.open(str(wide := tmp_path / "wide.wav"), "wb") as file:
        file.setparams((65, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(130)) * 800)
    report = index.add([wide, good := save(tmp_path / "good.wav", TALK)])
    assert (report.added, list(report.skipped)) == ([good], [wide])


def test_overlapping_timestamps_keep_one_clock(tmp_path):
    file = save(tmp_path / "a.mkv", np.tile(TALK, 5), gap=(10, -0.2))
    whole, span = read_audio(Span(file)).samples[0], read_audio(Span(file, 40, 41)).samples[0]
    assert len(whole) / RATE == pytest.approx(5 * len(TALK) / RATE - 0.2, abs=0.002)
    assert np.correlate(whole[39 * RATE : 42 * RATE], span).argmax() / RATE == pytest.approx(1, abs=0.002)


def test_memory_does_not_grow_with_length(index, tmp_path):
    peaks = []
    index.add(save(tmp_path / "first.wav", TALK))
    for repeats in (8, 80):
        file = save(tmp_path / f"{repeats}.wav", np.tile(TALK, repeats))
        tracemalloc.start()
        index.add(file)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The longer file alone would take 45 MB.
    assert peaks[1] < peaks[0] + 8e6


def test_odd_recordings_give_finite_scores(index, tmp_path):
    holed = TALK.copy()
    holed[::7000], holed[3::9000] = np.nan, np.inf
    odd = {"nan": holed, "clipped": np.clip(TALK * 8, -1, 1), "10ms": TALK[8000:8160], "huge": TALK * 1e9}
    for name, samples in (odd | {"silent": 0 * TALK, "offset only": 0 * TALK + 0.2}).items():
        save(tmp_path / "audio" / f"{name}.wav", samples, "pcm_f32le")
    (tmp_path / "audio" / "empty.wav").touch()
    report = index.add(tmp_path / "audio")
    causes = {path.stem: cause for path, cause in report.skipped.items()}
    assert causes == {"silent": "is silent", "offset only": "is silent", "empty": "is empty"}
    hits = index.search(FORWARD, min_score=0)
    assert all(0 <= hit.score <= 1 and 0 <= hit.start < hit.end for hit in hits)
    for name in ("nan", "clipped", "huge"):
        assert middles([hit for hit in hits if hit.file.stem == name][:2]) == at(TALK_MIDDLES)


@pytest.mark.parametrize(("gain", "offset"), [(0.001, 0), (0.2, 0.5)])
def test_level_and_offset_change_nothing(tmp_path, gain, offset):
    plain = search(Index(tmp_path / "plain"), save(tmp_path / "plain.wav", TALK, "pcm_f32le"))
    index = Index(tmp_path / "changed")
    index.add(save(tmp_path / "changed.wav", TALK * gain + offset, "pcm_f32le"))
    changed = forwards(index, Audio(read_audio(Span(FORWARD)).samples * gain + offset))
    assert middles(changed) == at(middles(plain), 0.021)
    # In int8, a change in a sample's last bit can pick other residual codes, which moves a score by up to 0.03.
    assert [hit.score for hit in changed] == at([hit.score for hit in plain], 0.04)


@pytest.mark.parametrize(("gain", "offset"), [(0.001, 0), (0.2, 0.5)])
def test_in_float32_level_and_offset_leave_no_trace(gain, offset):
    tokenizer, word = TorchTokenizer.open(find_model(), "cpu"), read_audio(Span(FORWARD)).samples
    plain, changed = (embed_example(Audio(samples), tokenizer) for samples in (word, word * gain + offset))
    assert (plain * changed).sum(axis=1).min() > 0.99999
    plain, changed = (tokenizer.encode(samples).codes for samples in (TALK, TALK * gain + offset))
    assert (plain == changed).mean() > 0.995


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros(RATE), "silent"),
        (np.full(RATE, np.nan), "silent"),
        (np.random.default_rng(0).normal(size=RATE) / 30000, "silent"),
        (TALK[8000:8160], "too short"),
        (np.pad(TALK[8000:8640], RATE), "too short"),
        (np.tile(TALK, 4), "over 30 s"),
    ],
)
def test_an_unusable_query_says_why(prompts, tmp_path, samples, cause):
    with pytest.raises(VocableError, match=cause):
        prompts.search(save(tmp_path / "query.wav", samples, "pcm_f32le"))


@pytest.mark.parametrize(("level", "click"), [(0, 0), (0.002, 0), (0.03, 0), (0.002, 1)])
def test_room_tone_around_a_query_changes_nothing(prompts, level, click):
    word = read_audio(Span(FORWARD)).samples[0]
    padded = np.pad(word, RATE) + level * word.std() * np.random.default_rng(0).normal(size=len(word) + 2 * RATE)
    padded[3000:3400] += click * word.std() * np.random.default_rng(1).normal(size=400)
    tight, loose = (
        sorted(forwards(prompts, query), key=lambda hit: hit.file) for query in (FORWARD, Audio(padded[None]))
    )
    assert [hit.file for hit in loose] == [hit.file for hit in tight] != []
    assert [time for x in loose for time in (x.start, x.end)] == at(time for x in tight for time in (x.start, x.end))


def test_a_tight_cut_is_not_trimmed():
    for name, words in WORDS.items():
        for word in words[1:-1]:
            samples = cut(name, word.label)
            if len(samples) > 0.3 * RATE:
                start, end = spoken_range(samples, RATE)
                assert end - start > 0.75 * len(samples), (name, word)


def test_a_messy_folder(index, tmp_path):
    folder = tmp_path / "messy"
    good = save(folder / "deep" / "good.flac", TALK, "flac")
    (folder / "notes.txt").write_text("Recorded by the river.\n" * 200)
    (folder / "photo.ppm").write_bytes(b"P6 2 2 255\n" + bytes(12))
    (folder / "._good.flac").write_bytes(bytes(4096))
    (folder / "broken.wav").write_bytes(b"RIFF" + bytes(100))
    (folder / "deep" / "loop").symlink_to(folder)
    (folder / "itself").symlink_to("itself")
    (folder / "dangling.wav").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.wav")
    report = index.add(folder)
    assert report.added == [good]
    assert {path.name for path in report.skipped} == {
        "notes.txt",
        "photo.ppm",
        "broken.wav",
        "itself",
        "dangling.wav",
        "pipe.wav",
    }
    assert "cannot be decoded" in report.skipped[folder / "broken.wav"]


def test_an_index_inside_its_archive_is_not_indexed(tmp_path):
    save(tmp_path / "a.wav", TALK)
    for _ in range(2):
        assert Index(tmp_path / "index").add(tmp_path).skipped == {}


def test_odd_names(index, tmp_path):
    names = [
        "a b",
        "a\tb",
        "a\nb",
        "ʔəŋ˥˩",
        "me@1-2",
        "http:x",
        "=1+1",
        "100%d",
        "one/same",
        "two/same",
        os.fsdecode(b"\xe9"),
    ]
    files = [tmp_path / "audio" / f"{name}.wav" for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(save(tmp_path / "source.wav", TALK[: 4 * RATE]), file)
    assert sorted(hit.file for hit in search(index, tmp_path / "audio")) == sorted(files)
    span = f"{files[4]}@{TALK_MIDDLES[0] - 0.25:.2f}-{TALK_MIDDLES[0] + 0.25:.2f}"
    assert len(forwards(index, span)) == len(files)
    named_like_a_span = shutil.copy(FORWARD, tmp_path / "word@5-6")
    assert len(forwards(index, str(named_like_a_span))) == len(files)


def test_a_moved_archive_is_followed_without_encoding(index, tmp_path):
    save(tmp_path / "old" / "a.wav", TALK)
    index.add(tmp_path / "old")
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "old")
    report = index.add(tmp_path / "new")
    assert (report.added, report.moved) == ([], [tmp_path / "new" / "a.wav"])
    assert [hit.file for hit in forwards(index)] == report.moved * 2


def test_a_playlist_opens_nothing(index, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        folder = tmp_path / "lists"
        secret = save(folder / "secret.mp3", TALK, "libmp3lame")
        lists = []
        for number, target in enumerate(["secret.mp3", secret, f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp3"]):
            lists += [folder / f"{number}.m3u8", folder / f"{number}.wav"]
            lists[-2].write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{target}\n#EXT-X-ENDLIST\n")
            lists[-1].write_text(f"ffconcat version 1.0\nfile '{target}'\n")
        assert set(index.add(lists).skipped) == set(lists)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
