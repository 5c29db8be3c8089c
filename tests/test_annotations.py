"""Queries from annotation files, and hits written back as annotations."""

import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pympi
import pytest
from hypothesis import given
from hypothesis import strategies as st
from speech import CARDS, FORWARD, TALK, at, run, save, word_in

from vocable import Hit, Span, VocableError, read_audio
from vocable.formats.audacity import label_lines, read_labels
from vocable.formats.elan import elan_document, read_elan
from vocable.formats.listings import LISTINGS
from vocable.formats.names import output_names
from vocable.formats.praat import read_textgrid, textgrid_bytes
from vocable.formats.queries import read_queries
from vocable.formats.results import write_hits
from vocable.values.spans import Interval

AWKWARD = ["<script>alert(1)</script>", "=1+1", 'say "ʔa" & go']


@pytest.fixture
def talk(tmp_path):
    return save(tmp_path / "my talk.wav", TALK)


def spans(file, **options):
    return {query.name: [(x.start, x.end) for x in query.examples] for query in read_queries([file], **options)}


def timed(name, first, second, value):
    slots = f'TIME_SLOT_REF1="ts{first}" TIME_SLOT_REF2="ts{second}"'
    inner = f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}" {slots}><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>'
    return f"<ANNOTATION>{inner}</ALIGNABLE_ANNOTATION></ANNOTATION>"


def referring(name, parent, value):
    inner = f'<REF_ANNOTATION ANNOTATION_ID="{name}" ANNOTATION_REF="{parent}"><ANNOTATION_VALUE>{value}'
    return f"<ANNOTATION>{inner}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"


def eaf(media):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT FORMAT="3.0" VERSION="3.0">
<HEADER TIME_UNITS="milliseconds"><MEDIA_DESCRIPTOR {media} MIME_TYPE="audio/x-wav" TIME_ORIGIN="500"/></HEADER>
<TIME_ORDER>
  <TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="ts2"/>
  <TIME_SLOT TIME_SLOT_ID="ts3" TIME_VALUE="2000"/><TIME_SLOT TIME_SLOT_ID="ts4" TIME_VALUE="3000"/>
  <TIME_SLOT TIME_SLOT_ID="ts5" TIME_VALUE="3400"/>
</TIME_ORDER>
<TIER TIER_ID="words">{timed("a1", 1, 3, "ʔá")}{timed("a2", 4, 5, " ʔa&#x301; ")}{timed("a3", 3, 4, "")}</TIER>
<TIER TIER_ID="parts" PARENT_REF="words">{timed("a4", 1, 2, "ʔ")}{timed("a5", 2, 3, "a")}</TIER>
<TIER TIER_ID="gloss" PARENT_REF="words">{referring("a6", "a2", "water")}</TIER>
<TIER TIER_ID="class" PARENT_REF="gloss">{referring("a7", "a6", "noun")}</TIER>
<TIER TIER_ID="morphs" PARENT_REF="words">{referring("a8", "a1", "x")}{referring("a9", "a1", "y")}</TIER>
</ANNOTATION_DOCUMENT>"""


@pytest.mark.parametrize(
    "media",
    [
        'MEDIA_URL="file:///gone/x.wav" RELATIVE_MEDIA_URL="./my talk.wav"',
        'MEDIA_URL="file:///C:/Users/someone/my%20talk.wav"',
        'MEDIA_URL="file://{folder}/my talk.wav"',
    ],
)
def test_elan_queries(talk, tmp_path, media):
    (file := tmp_path / "notes.eaf").write_text(eaf(media.format(folder=tmp_path)), encoding="utf-8")
    assert spans(file, tier="words") == {"ʔá": [(1.5, 2.5), (3.5, 3.9)]}
    assert spans(file, tier="parts") == {"ʔ": [(1.5, 2.0)], "a": [(2.0, 2.5)]}
    assert spans(file, tier="class") == {"noun": [(3.5, 3.9)]}
    assert read_queries([file], tier="gloss")[0].examples[0].file == talk
    with pytest.raises(VocableError, match="--tier: 'words', 'parts', 'gloss', 'class'"):
        spans(file)
    with pytest.raises(VocableError, match="no times of their own"):
        spans(file, tier="morphs")


def test_elan_without_its_recording_asks_for_it(talk, tmp_path):
    (file := tmp_path / "notes.eaf").write_text(eaf('MEDIA_URL="file:///gone.wav"'), encoding="utf-8")
    with pytest.raises(VocableError, match="--audio"):
        spans(file, tier="gloss")
    assert spans(file, tier="gloss", audio=talk) == {"water": [(3.5, 3.9)]}


LONG_GRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 4
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "TextTier"
        name = "tones"
        xmin = 0
        xmax = 4
        points: size = 1
        points [1]:
            number = 1.5
            mark = "H"
    item [2]:
        class = "IntervalTier"
        name = "words"
        xmin = 0
        xmax = 4
        intervals: size = 4
        intervals [1]:
            xmin = 0
            xmax = 5e-05
            text = " "
        intervals [2]:
            xmin = 5e-05
            xmax = 1.25
            text = "ʔa ""big""
dog"
        intervals [3]:
            xmin = 1.25
            xmax = 3
            text = ""
        intervals [4]:
            xmin = 3
            xmax = 4
            text = "item [1]: xmin = 7"
"""
SHORT_GRID = re.sub(r"(?m)^ *(item|points|intervals) \[\d*\]:\n|^ *[a-z: ]+ = |^tiers\? ", "", LONG_GRID)


@pytest.mark.parametrize("text", [LONG_GRID, SHORT_GRID], ids=["long", "short"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", x) for x in ("utf-8", "utf-16-le", "utf-16-be"))]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_textgrid_queries(talk, text, mark, encoding, newline):
    (file := talk.with_suffix(".TextGrid")).write_bytes((mark + text).replace("\n", newline).encode(encoding))
    assert spans(file) == {'ʔa "big" dog': [(5e-05, 1.25)], "item [1]: xmin = 7": [(3, 4)]}


def test_a_textgrid_cut_short_is_refused(talk):
    (file := talk.with_suffix(".TextGrid")).write_text(LONG_GRID[: LONG_GRID.index("intervals [4]")], encoding="utf-8")
    with pytest.raises(VocableError, match="cannot be read as a TextGrid"):
        spans(file)


def test_a_textgrid_in_latin_1_gets_advice_for_praat(talk):
    (file := talk.with_suffix(".TextGrid")).write_bytes(LONG_GRID.replace("ʔ", "é").encode("latin-1"))
    with pytest.raises(VocableError, match="in Praat, save it again as UTF-8"):
        spans(file)


def test_audacity_queries(talk):
    lines = ["1.000000\t1.500000\tdog", "\\\t100.0\t3000.0", "2,5\t3,0\tdog", "3.2\t3.6", "3.7\t3.7\ta point", ""]
    (file := talk.with_suffix(".txt")).write_bytes("\r\n".join(lines).encode())
    assert spans(file) == {"dog": [(1, 1.5), (2.5, 3)]}


def test_an_annotation_file_searches_and_is_never_changed(prompts, tmp_path):
    recording, seven = Path(shutil.copy(CARDS / "cards5.flac", tmp_path)), word_in("cards5", "seven")
    blip = Interval(0.0, 0.02, "too short to use")
    (notes := tmp_path / "prompt08.hits.eaf").write_bytes(
        before := elan_document({"w": [blip, seven]}, recording, tmp_path)
    )
    arguments = ("search", notes, "--index", prompts.folder, "--top", 1, "--min-score", 0, "--format", "eaf")
    result = run(*arguments, "--out", tmp_path / "hits")
    assert (result.returncode, result.stderr.count("too short")) == (0, 1)
    assert list(read_elan(tmp_path / "hits" / "prompt08.hits.eaf").tiers) == ["seven"]
    assert "never replaced" in run(*arguments, "--out", tmp_path, "--overwrite").stderr
    assert notes.read_bytes() == before


@pytest.fixture
def hits(talk):
    own = [Hit(label, talk, 1, 1.0 + n, 1.5004 + n, 1e-7) for n, label in enumerate(AWKWARD)]
    return [*own, replace(own[0], start=1.4, end=1.9, score=0.9)]


def test_written_elan_is_read_by_pympi(hits, talk, tmp_path):
    [file] = write_hits(hits, "eaf", tmp_path / "out", {talk: 9.0})
    document = pympi.Elan.Eaf(str(file), suppress_version_warning=True)
    assert (document.adocument["VERSION"], list(document.get_tier_names())) == ("3.0", AWKWARD)
    assert document.get_annotation_data_for_tier(AWKWARD[0]) == [(1000, 1450, AWKWARD[0]), (1450, 1900, AWKWARD[0])]
    assert document.get_annotation_data_for_tier(AWKWARD[2]) == [(3000, 3500, AWKWARD[2])]
    [media] = document.media_descriptors
    assert (media["MEDIA_URL"], media["RELATIVE_MEDIA_URL"]) == (f"file://{talk}", "../my talk.wav")


PRAAT_SCRIPT = """form Read
  sentence path
endform
Read from file: path$
tiers = Get number of tiers
for tier to tiers
  name$ = Get tier name: tier
  intervals = Get number of intervals: tier
  for interval to intervals
    label$ = Get label of interval: tier, interval
    end = Get end time of interval: tier, interval
    appendInfoLine: name$, tab$, fixed$ (end, 2), tab$, label$
  endfor
endfor
"""


@pytest.mark.skipif(not shutil.which("praat"), reason="needs Praat")
def test_written_textgrid_is_read_by_praat(hits, talk, tmp_path):
    [file] = write_hits(hits, "textgrid", tmp_path / "out", {talk: 9.0})
    (script := tmp_path / "read.praat").write_text(PRAAT_SCRIPT)
    printed = subprocess.run(
        ["praat", "--no-pref-files", "--utf8", "--run", script, file], capture_output=True, check=True
    )
    rows = [line.split("\t") for line in printed.stdout.decode().splitlines()]
    labelled = [(name, float(end)) for name, end, label in rows if label == name]
    assert labelled == [(AWKWARD[0], 1.45), (AWKWARD[0], 1.9), (AWKWARD[1], 2.5), (AWKWARD[2], 3.5)]
    assert [end for _, end, label in rows if not label][1::2] == ["9.00"] * 3


labels = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Cn", "Z"]) | st.sampled_from('"<&![= 1'), min_size=1
).map(lambda text: " ".join(text.split()) or "x")


@given(st.lists(labels, min_size=1, max_size=4), labels)
def test_annotations_survive_a_round_trip(tmp_path_factory, names, tier):
    file = tmp_path_factory.getbasetemp() / "round-trip"
    intervals = [Interval(n + 0.125, n + 0.75, name) for n, name in enumerate(names)]
    file.write_bytes(elan_document({tier: intervals}, FORWARD, file.parent))
    assert read_elan(file).tiers == {tier: intervals}
    file.write_bytes(textgrid_bytes({tier: intervals}, 10))
    assert read_textgrid(file) == {tier: intervals}
    file.write_text(label_lines(intervals), encoding="utf-8")
    assert read_labels(file) == intervals


def test_kwslist(hits):
    root = ElementTree.fromstring(LISTINGS["kwslist"]([*hits, replace(hits[0], query="bell\x07")]))
    assert [group.get("kwid") for group in root] == [*AWKWARD, "bell\ufffd"]
    expected = {
        "file": "my talk",
        "channel": "1",
        "tbeg": "1.000",
        "dur": "0.500",
        "score": "0.000000",
        "decision": "NO",
    }
    assert [kw.attrib for kw in root[0]] == [
        expected,
        expected | {"tbeg": "1.400", "score": "0.900000", "decision": "YES"},
    ]


@pytest.mark.parametrize(("form", "separator"), [("csv", ","), ("tsv", "\t")])
def test_no_cell_is_a_formula(hits, form, separator):
    from_files = [replace(hits[0], query=name, label="stem") for name in ("=cmd.wav", "@a.wav")]
    text = LISTINGS[form]([*hits[:3], *from_files, replace(hits[0], query="a\r=1;=2")])
    queries = [row["query"] for row in csv.DictReader(io.StringIO(text, newline=""), delimiter=separator)]
    assert queries == [AWKWARD[0], "'=1+1", AWKWARD[2], "./=cmd.wav", "./@a.wav", "a\r=1;=2"]


def test_kwslist_keeps_files_apart_and_honours_decisions():
    hits = [Hit("dog", Path(folder, "t.wav"), 1, 1, 2, 0.1, accepted=True) for folder in "AB"]
    [group] = ElementTree.fromstring(LISTINGS["kwslist"](hits))
    assert [(kw.get("file"), kw.get("decision")) for kw in group] == [("A/t", "YES"), ("B/t", "YES")]


def test_queries_with_one_stem_get_their_own_labels():
    labels = [query.label for query in read_queries(["cat/1.wav", "dog/1.wav", "fox.wav"])]
    assert labels == ["cat/1.wav", "dog/1.wav", "fox"]


def test_json_lines(hits, talk):
    last = json.loads(LISTINGS["jsonl"](hits).splitlines()[-1])
    assert last == {"query": AWKWARD[0], "file": str(talk), "channel": 1, "start": 1.4, "end": 1.9, "score": 0.9}


def test_clips_hold_their_hits_and_stay_in_their_folder(talk, tmp_path):
    hits = [Hit(label, talk, 1, 1.0, 1.5, 0.9) for label in ("../../up", "Dog", "dog", "CON")]
    files = write_hits(hits, "clips", tmp_path / "clips", {})
    assert len({str(file).casefold() for file in files}) == 4
    assert {file.resolve().parent.parent for file in files} == {tmp_path / "clips"}
    assert read_audio(Span(files[0])).samples[0].tolist() == at(TALK[16000:24000], 1e-3)


def test_nothing_is_overwritten_unasked(hits, talk, tmp_path):
    (tmp_path / "my talk.hits.txt").write_text("mine")
    with pytest.raises(VocableError, match="--overwrite"):
        write_hits([replace(hits[0], file=tmp_path / "a.wav"), *hits], "audacity", tmp_path, {})
    assert ((tmp_path / "my talk.hits.txt").read_text(), (tmp_path / "a.hits.txt").exists()) == ("mine", False)
    with pytest.raises(VocableError, match="never replaced"):
        write_hits(hits, "csv", talk, {talk: 9.0}, overwrite=True)
    [file] = write_hits(hits, "audacity", tmp_path, {}, overwrite=True)
    assert len(read_labels(file)) == 4


def test_recordings_with_one_stem_get_their_own_files():
    names = output_names(map(Path, ["/x/one/a.wav", "/x/one/a.mp4", "/x/two/A.wav", "/x/two/b.wav"]))
    assert list(map(Path.as_posix, names.values())) == ["one/a", "one/a-2", "two/A", "b"]
