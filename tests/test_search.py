"""Search on real speech, and its fast paths against plain ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from speech import CARDS, FORWARD, RATE, TALK, WORDS, at, cut, save, word_in

import vocable
from vocable import Audio, Index, Span
from vocable.index import scan as scan_module
from vocable.index.frames import Frames
from vocable.index.ingest import padded_pieces
from vocable.index.kernels import REACH, SKIP, STAY
from vocable.index.packing import Packing
from vocable.index.queries import unit
from vocable.index.scan import Tape, match_block, scan
from vocable.index.store import STRETCH
from vocable.metrics.retrieval import average_precision, judge
from vocable.values.spans import Interval

seeds = st.integers(0, 2**32 - 1)


def test_the_demo_finds_every_forward_and_nothing_else():
    hits = vocable.demo()
    assert sorted(hit.file.stem for hit in hits) == ["prompt02", "prompt03", "prompt09", "prompt12"]
    for hit in hits:
        word = word_in(hit.file.stem, "forward")
        assert (hit.start, hit.end) == at((word.start, word.end))


def test_a_word_is_found_across_voices(index):
    index.add(CARDS)
    hits = index.search(Audio(cut("prompt08", "seven")[None]), top=2, min_score=0)
    assert {hit.file.stem for hit in hits} == {"cards3", "cards5"}


@pytest.mark.parametrize(("name", "word"), [("cards3", "clubs"), ("cards5", "spades"), ("cards5", "hearts")])
def test_an_absent_word_gives_no_hit(prompts, name, word):
    assert prompts.search(Audio(cut(name, word)[None])) == []


def test_examples_together_are_one_query(prompts):
    hits = prompts.search([Audio(cut(name, "seven")[None]) for name in ("cards3", "cards5")], 1, 0, together=True)
    assert [hit.file.stem for hit in hits] == ["prompt08"]


def test_a_phrase_longer_than_the_window_finds_itself(prompts):
    [file] = [x.path for x in prompts.recordings() if x.path.stem == "prompt09"]
    start, end = WORDS["prompt09"][2].start, WORDS["prompt09"][11].end
    best = prompts.search(Span(file, start, end))[0]
    assert (best.file, (best.start, best.end)) == (file, at((start, end)))


def test_top_and_min_score_only_cut_the_list(prompts):
    everything = prompts.search(FORWARD, min_score=0)
    assert [hit.score for hit in everything] == sorted((hit.score for hit in everything), reverse=True)
    assert prompts.search(FORWARD, top=7, min_score=0) == everything[:7]
    assert prompts.search(FORWARD, min_score=everything[9].score) == everything[:10]


def test_a_score_does_not_depend_on_the_rest_of_the_index(prompts, own_prompts):
    own_prompts.add(CARDS)
    before = prompts.search(FORWARD, min_score=0)
    after = [hit for hit in own_prompts.search(FORWARD, min_score=0) if hit.file.parent != CARDS]
    assert [hit.score for hit in after] == at([hit.score for hit in before], 1e-5)


def test_an_index_takes_under_its_size_limit(tmp_path):
    index = Index(tmp_path / "index")
    index.add(save(tmp_path / "a.wav", np.tile(TALK, 7)))
    size = sum(file.stat().st_size for file in (index.folder / "segments").iterdir())
    assert size / (7 * len(TALK) / RATE / 3600) < 3.3e6


@pytest.mark.parametrize(("block", "strides"), [(1000, 1), (77_777, 3), (10**6, 16)])
def test_tokens_do_not_depend_on_how_a_file_is_read(block, strides):
    tokenizer = vocable.load_tokenizer()
    whole = tokenizer.encode(np.pad(TALK, tokenizer.clock.context, "edge")).codes
    blocks = (TALK[None, start : start + block] for start in range(0, len(TALK), block))
    in_pieces = [tokenizer.encode(piece[0]).codes for piece in padded_pieces(blocks, tokenizer.clock, strides)]
    assert len(whole) == -(-len(TALK) // tokenizer.clock.hop)
    np.testing.assert_array_equal(np.concatenate(in_pieces), whole)


def plain_best(similarity):
    """The best mean over every allowed path that ends in each column, by trying them all."""

    def best(i, j):
        if j < 0:
            return -np.inf
        moves = (best(i - 1, j - step) - cost for step, cost in enumerate((STAY, 0, SKIP)))
        return similarity[i, j] + (max(moves) if i else 0)

    return [best(len(similarity) - 1, j) / len(similarity) for j in range(similarity.shape[1])]


@given(seeds, st.integers(1, 5), st.integers(1, 25))
def test_subsequence_dtw_against_every_path(seed, length, frames):
    random = np.random.default_rng(seed)
    query, archive = unit(random.normal(size=(length, 4))), unit(random.normal(size=(frames, 4)))
    similarity, radius = 1 - (1 - query @ archive.T) ** 2, length // 2 + 1
    expected = plain_best(similarity)
    peaks = [j for j in range(frames) if expected[j] == max(expected[max(j - radius, 0) : j + radius + 1])]
    found = match_block(query, np.pad(archive, ((REACH, 0), (0, 0))), np.arange(REACH))
    assert (found.paths[:, -1] - REACH).tolist() == peaks
    assert found.similarities.tolist() == at([expected[j] for j in peaks], 1e-5)
    for mean, path in zip(found.similarities, found.paths - REACH, strict=True):
        costs = np.array([STAY, 0, SKIP])[np.diff(path)].sum()
        assert (similarity[np.arange(length), path].sum() - costs) / length == pytest.approx(mean, abs=1e-5)


@given(seeds, st.lists(st.integers(1, 200), min_size=1, max_size=6), st.sampled_from([None, 1, 5]))
def test_a_scan_in_blocks_equals_each_stretch_alone(seed, lengths, keep):
    """The books are dense, and one needs two bytes, as a codec's would."""
    random = np.random.default_rng(seed)
    books = [random.normal(size=(size, 6)).astype(np.float32) for size in (1024, 256, 7)]
    packing, query = Packing(books), unit(random.normal(size=(4, 6)))
    codes = [np.stack([random.integers(len(book), size=n) for book in books], axis=1) for n in lengths]
    stretches = np.array([(n, 1, 50, len(own), n, 0) for n, own in enumerate(codes)], STRETCH)
    tape = Tape(stretches, {n: Frames(packing.pack(own)) for n, own in enumerate(codes)}, packing)
    expected = []
    for number, own in enumerate(codes):
        vectors = unit(sum(book[column] for book, column in zip(books, own.T, strict=True)))
        alone = match_block(query, np.pad(vectors, ((REACH, 0), (0, 0))), np.arange(REACH))
        expected += [
            (-similarity, number, end)
            for similarity, end in zip(alone.similarities, alone.paths[:, -1] - REACH + 50, strict=True)
        ]
    expected = sorted(expected)[:keep]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan_module, "_BLOCK_FRAMES", 1)
        [found] = scan(tape, [query], [-4.0], keep)
    where, ends = tape.locate(found.paths[:, -1])
    assert set(zip(where["file"], ends, strict=True)) == {place[1:] for place in expected}
    assert found.similarities.tolist() == at([-place[0] for place in expected], 1e-5)


def test_average_precision_counts_each_occurrence_once():
    occurrences = {"a": [Interval(1, 2, ""), Interval(5, 6, "")], "b": [Interval(1, 2, "")]}
    verdicts = judge([("a", 1.5), ("a", 1.6), ("c", 1.5), ("b", 1.2)], occurrences)
    assert verdicts == [True, False, False, True]
    assert average_precision(verdicts, 3) == pytest.approx((1 + 2 / 4) / 3)


@pytest.mark.parametrize("samples", [0, 8000, 20_480])
def test_a_piece_that_is_all_context_is_refused(samples):
    with pytest.raises(vocable.VocableError, match="only context"):
        vocable.load_tokenizer().encode(TALK[:samples])


def with_and_without_skipping(clip, monkeypatch):
    tokenizer = vocable.load_tokenizer()
    padded = np.pad(clip, tokenizer.clock.context, "edge")
    skipping = tokenizer._inner_vectors(padded)
    monkeypatch.setattr("vocable.runtime.tokenizer._opens_quietly", lambda *_: False)
    full = tokenizer._inner_vectors(padded)
    assert skipping.shape == full.shape == (-(-len(clip) // 320), 64)
    return skipping, full


@pytest.mark.parametrize("samples", [300, 10_240, 10_241, 18_000, 25_000])
def test_a_recording_cut_in_mid_speech_keeps_the_windows_at_its_ends(samples, monkeypatch):
    skipping, full = with_and_without_skipping(TALK[8000 : 8000 + samples], monkeypatch)
    assert (skipping * full).sum(axis=1).min() > 0.9  # 0.7 without them


def test_quiet_ends_need_no_window_of_their_own(monkeypatch):
    hush = np.random.default_rng(0).normal(0, 1e-3, 8000).astype(np.float32)
    skipping, full = with_and_without_skipping(np.concatenate([hush, TALK[8000:38_000], hush]), monkeypatch)
    assert (skipping[0] != full[0]).any()
    assert (skipping[-1] != full[-1]).any()
    assert (skipping * full).sum(axis=1)[25:-25].min() > 0.98
