"""Word lists, manifests and corpora, as spreadsheets and publishers save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocable import Span, VocableError
from vocable.formats.corpora import Utterance, read_corpus
from vocable.formats.queries import read_queries
from vocable.formats.word_times import read_ctm
from vocable.values.spans import Interval


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    (folder / "audio").mkdir()
    for name in ("a.wav", "audio/b c.wav"):
        (folder / name).touch()
    return folder


@st.composite
def saved(draw, rows):
    """The rows, with any mix of the changes that a spreadsheet or a typist makes."""
    separator, case = draw(st.sampled_from(",;\t|")), draw(st.sampled_from([str.lower, str.upper, str.title]))
    mark, slash, pad = (draw(st.sampled_from(options)) for options in (".,", "/\\", ["", " "]))
    order = draw(st.permutations(range(len(rows[0]) + 1)))

    def cell(value):
        return str(value).replace(".", mark) if isinstance(value, float) else value.replace("/", slash)

    table = [[*map(case, rows[0]), "notes"], *([*map(cell, row), "one, two; three"] for row in rows[1:])]
    table = [[row[n] + pad for n in order] for row in table]
    table.insert(draw(st.integers(0, len(table))), draw(st.sampled_from([[], [""] * len(order)])))
    title = draw(st.sampled_from([[], [["Word list, 2026"], []], [["Words"] + [""] * len(rows[0])]]))
    text, quoting = io.StringIO(), draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(title + table)
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))


WORD_LIST = [
    ["word", "file", "start", "end"],
    ["ʔa", "a.wav", 1.25, 2.125],
    ['b, "c"', "audio/b c.wav", "", ""],
    ["ʔa", "a.wav", 61.5, "62"],
]


@given(saved(WORD_LIST))
def test_a_word_list_however_it_is_saved(folder, data):
    (folder / "words.csv").write_bytes(data)
    assert {query.name: query.examples for query in read_queries([folder / "words.csv"])} == {
        "ʔa": (Span(folder / "a.wav", 1.25, 2.125), Span(folder / "a.wav", 61.5, 62)),
        'b, "c"': (Span(folder / "audio" / "b c.wav"),),
    }


@given(saved([["path", "text"], ["a.wav", 'Well; "yes", ʔa'], ["audio/b c.wav", "no"]]))
def test_a_manifest_however_it_is_saved(folder, data):
    (folder / "manifest.tsv").write_bytes(data)
    expected = [Utterance(folder / "a.wav", 'Well; "yes", ʔa'), Utterance(folder / "audio" / "b c.wav", "no")]
    assert read_corpus(folder / "manifest.tsv", "manifest") == expected


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("1:02.5", "0:01:03", (62.5, 63)),
        ("1.234,5", "1 235", (1234.5, 1235)),
        ("1.250", "1.750", (1.25, 1.75)),
        ("1.5E-01", "2", (0.15, 2)),
    ],
)
def test_times(folder, start, end, expected):
    (folder / "times.csv").write_text(f"Word;File;Start time (s);EndTime\nx;a.wav;{start};{end}\n")
    [span] = read_queries([folder / "times.csv"])[0].examples
    assert (span.start, span.end) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"word;file;start;end\nx;a.wav;1,234;1,900\n", "line 2: start '1,234' may be 1234 s or 1.234 s"),
        (b"word;file;start;end\nx;a.wav;1.234;1235,5\n", "line 2: start '1.234' may be"),
        (b"word,file,start,end\nx,a.wav,1,5,2,5\n", "line 2: more cells"),
        (b"word,file,start (ms),end (ms)\nx,a.wav,1500,2500\n", "is the column 'start .ms.'"),
        (b"word,file,start,end\nx,a.wav,soon,2\n", "line 2: start 'soon' is not a time"),
        (b"word,file,start,end\nx,a.wav,3,2\n", "line 2: the end, 2, is not after"),
        (b"word,file,start,end\nx,a.wav,3,\n", "line 2: each row needs"),
        (b"word,file\n\nx,gone.wav\n", "line 3: there is no file"),
        (b'word,file,gloss\nx,a.wav,"a pet\ny,a.wav,\n', "stray quote"),
        (b"word,file,t0,t1\nx,a.wav,1,2\ny,a.wav,3,4\n", "one whole file for several words"),
        (b"word,file,start(ms),end(ms)\nx,a.wav,1500,2500\n", "is the column"),
        (b"word,word,file\nx,y,a.wav\n", "two columns named 'word'"),
        (b"dog\ncat\n", "needs a header row with the columns 'word' and 'file'"),
        (b"word,file\n", "there is no query"),
        ("word,file\né,a.wav\n".encode("cp1252"), "not UTF-8"),
        ("word\tfile\nx\ta.wav\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_ambiguous_word_list_names_the_cause(folder, data, cause):
    (folder / "bad.csv").write_bytes(data)
    with pytest.raises(VocableError, match=cause):
        read_queries([folder / "bad.csv"])


def test_ctm(tmp_path):
    (file := tmp_path / "a.ctm").write_bytes(
        "\ufeff;; made by hand\r\nu A 2 0.5 b 0.9\r\n\r\nu\tA\t1\t0.25\tʔa\r\n".encode()
    )
    assert read_ctm(file) == {"u": [Interval(1, 1.25, "ʔa"), Interval(2, 2.5, "b")]}
    file.write_text("u 1 nan 1 a\n")
    with pytest.raises(VocableError, match="line 1"):
        read_ctm(file)
    file.write_text("u A 0 1 a\nu B 0 1 b\n")
    with pytest.raises(VocableError, match="line 2: u has words in two channels"):
        read_ctm(file)


def test_an_utterances_facts_include_its_channel(tmp_path):
    file = tmp_path / "call.wav"
    assert len({Utterance(file, part=Span(file, 0, 1, channel)).facts() for channel in (1, 2)}) == 2


@pytest.mark.parametrize(
    ("layout", "files", "expected"),
    [
        ("librispeech", {"7/1/7-1.trans.txt": "7-1-0 A B\n", "7/1/7-1-0.flac": ""}, ("c/7/1/7-1-0.flac", "A B", "7")),
        (
            "common-voice",
            {"validated.tsv": 'client_id\tpath\tsentence\ns\tx.mp3\t"Hi\n'},
            ("c/clips/x.mp3", '"Hi', "s"),
        ),
        (
            "kaldi",
            {"wav.scp": "u w/x.wav\n", "../w/x.wav": "", "text": "u A B\n", "utt2spk": "u s\n"},
            ("w/x.wav", "A B", "s", None, "u"),
        ),
        ("speech-commands", {"go/ab_nohash_0.wav": "", "_noise_/n.wav": ""}, ("c/go/ab_nohash_0.wav", "go", "ab")),
    ],
)
def test_corpus_layouts(tmp_path, layout, files, expected):
    for name, text in files.items():
        (tmp_path / "c" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "c" / name).write_text(text)
    assert read_corpus(tmp_path / "c", layout) == [Utterance(tmp_path / expected[0], *expected[1:])]


def test_a_kaldi_command_is_never_run(tmp_path):
    (tmp_path / "wav.scp").write_text(f"u touch {tmp_path}/ran |\n")
    with pytest.raises(VocableError, match="shell command"):
        read_corpus(tmp_path, "kaldi")
    assert not (tmp_path / "ran").exists()
