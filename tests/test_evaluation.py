"""Measuring search and tokens, with each fast path against a plain one."""

import json
import shutil
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from speech import ARCHIVE, CARDS, WORDS, cut, manifest, run, save

import vocable
from vocable import Index, VocableError
from vocable.evaluation.jaccard import BigramIndex
from vocable.evaluation.tokens import _CONTRASTS
from vocable.formats.search_sets import SearchSet
from vocable.index.packing import Packing
from vocable.index.scan import Tape
from vocable.metrics.retrieval import Ranking, average_precision, maximum_twv
from vocable.models.recognizer import Recognizer

seeds = st.integers(0, 2**32 - 1)
ASKED = [("prompt09", "forward"), ("prompt02", "forward"), ("cards3", "seven"), ("cards5", "seven")]


@pytest.fixture(scope="module")
def small_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    shutil.copytree(ARCHIVE, folder / "archive")
    (folder / "archive" / "README.txt").write_text("Notes")
    for name, word in ASKED:
        save(folder / "queries" / f"{name}.wav", cut(name, word))
    truth = {file.name: WORDS[file.stem] for file in ARCHIVE.iterdir()}
    SearchSet(folder).write_tables({f"{name}.wav": word for name, word in ASKED}, truth)
    return folder


def test_evaluation_scores_the_hits_that_an_index_gives(small_set, tmp_path):
    index, truth, precisions = Index(tmp_path / "index"), SearchSet(small_set), []
    index.add(small_set / "archive")
    for query, word in truth.queries.items():
        verdicts = [right for _, right in truth.verdicts(word, index.search(query, top=100, min_score=0))]
        precisions.append(average_precision(verdicts, truth.occurrences(word)))
    figures = vocable.evaluate_search(small_set)["all"]
    assert figures["MAP"] == pytest.approx(np.mean(precisions))
    assert figures["MAP"] > 0.8


def test_the_command_sets_seen_words_apart_and_draws(small_set, tmp_path):
    seen = manifest(tmp_path / "seen.csv", sorted(CARDS.iterdir()))
    result = run("evaluate", "search", small_set, "--seen", seen, "--picture", tmp_path / "det.png", "--json")
    figures = json.loads(result.stdout)
    assert [figures[name]["queries"] for name in ("all", "seen", "unseen")] == [4, 2, 2]
    assert figures["beta"] == 999.9
    assert (tmp_path / "det.png").read_bytes().startswith(b"\x89PNG")


def test_examples_of_a_word_can_be_joined(small_set, device):
    assert vocable.evaluate_search(small_set, together=True, device=device)["all"]["queries"] == 2


def test_bigrams_find_a_word_in_its_own_voice(small_set):
    assert vocable.evaluate_search(small_set, matcher="jaccard")["all"]["MRR"] >= 0.5


def test_a_set_that_names_what_it_lacks_is_refused(small_set, tmp_path):
    (copy := shutil.copytree(small_set, tmp_path / "set")).joinpath("archive", "prompt09.opus").unlink()
    with pytest.raises(VocableError, match=r"prompt09\.opus, which is missing"):
        vocable.evaluate_search(copy)
    (copy / "queries.tsv").write_text("query\tword\nprompt09.wav\tzebra\n")
    with pytest.raises(VocableError, match="has no 'zebra'"):
        vocable.evaluate_search(copy)


@given(seeds, st.sampled_from([0.1, 12.49, 999.9]))
def test_mtwv_against_trying_every_threshold(seed, beta):
    random, seconds = np.random.default_rng(seed), 3000
    rankings = [
        Ranking(sorted(random.integers(10, size=n) / 10, reverse=True), list(random.random(n) < 0.6), n + 1)
        for n in random.integers(0, 9, 4)
    ]

    def value(own, threshold):
        shown = [right for score, right in zip(own.scores, own.verdicts, strict=True) if score >= threshold]
        return sum(shown) / own.occurrences - beta * (len(shown) - sum(shown)) / (seconds - own.occurrences)

    best = max(np.mean([value(own, tenths / 10) for own in rankings]) for tenths in range(11))
    assert maximum_twv(rankings, seconds, beta) == pytest.approx(best, abs=1e-9)


@given(seeds, st.lists(st.integers(1, 30), min_size=2, max_size=4), st.integers(2, 7))
def test_the_bigram_index_against_sliding_over_every_span(seed, lengths, length):
    random, centres = np.random.default_rng(seed), np.eye(5, dtype=np.float32)
    packing, asked = Packing([centres, np.zeros((2, 5), np.float32)]), random.integers(5, size=length)
    files = [random.integers(5, size=n) for n in lengths]
    parts = [(n, 1, 7, packing.pack(np.stack([own, 0 * own], axis=1))) for n, own in enumerate(files)]
    wanted, expected = set(pairwise(asked)), {}
    for number, own in enumerate(files):
        for first in range(len(own) - length + 1):
            span = set(pairwise(own[first : first + length]))
            expected[number, first + 7] = len(span & wanted) / len(span | wanted)
    found = BigramIndex(Tape.in_memory(parts, packing)).find(centres[asked], 50)
    assert [x.similarity for x in found] == pytest.approx([expected[x.file, x.start] for x in found])
    assert max((x.similarity for x in found), default=0) == pytest.approx(max(expected.values(), default=0))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Each recording stands for a speaker."""
    return manifest(tmp_path_factory.mktemp("corpus") / "said.csv", sorted([*ARCHIVE.iterdir(), *CARDS.iterdir()]))


def test_a_set_made_from_transcripts_can_be_searched(corpus, tmp_path):
    made = vocable.make_search_set(corpus, tmp_path / "set", "letters")
    assert "/f/o/r/w/a/r/d/" in SearchSet(made).queries.values()
    assert vocable.evaluate_search(made)["all"]["MAP"] > 0.6


def test_trained_tokens_are_steadier_than_clustered_cepstra(corpus, tmp_path, device):
    cepstra = vocable.adapt([ARCHIVE, CARDS], tmp_path / "mfcc", "mfcc")
    trained, plain = (vocable.evaluate_tokens(corpus, "letters", model, device=device) for model in (None, cepstra))
    assert trained["unigram Jaccard"] > plain["unigram Jaccard"]
    assert 0 < trained["bigram Jaccard"] < trained["unigram Jaccard"] < 1
    assert 0.5 < trained["entropy"] < 1


def test_only_true_minimal_pairs_are_contrasted():
    tone, length = _CONTRASTS["tone"], _CONTRASTS["length"]
    assert tone("ma1") == tone("ma3")
    assert [length(word) for word in ("koukou", "obaasan", "tu\u02d0li")] == ["koko", "obasan", "tuli"]
    assert length("mou2") != length("mo2")


def test_whispers_transcripts_keep_their_vowel_signs_and_tone_marks():
    said = [
        Recognizer.normalised(SimpleNamespace(language=code), text)
        for code, text in (("hi", "दिन, दान।"), ("th", "ไม้"))
    ]
    assert said == ["दिन दान", "ไม้"]
