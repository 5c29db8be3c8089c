"""The study: its plan, its run, and its report."""

import csv
import shutil
from pathlib import Path

import pytest
from speech import ARCHIVE, CARDS, DATA, manifest, run

import vocable
from vocable import VocableError
from vocable.values.workers import processes

STUDIES = Path(__file__).parents[1] / "studies"
STUDY = (DATA / "tiny-study.toml").read_text()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each recording stands for a speaker, and the emotions are made up."""
    folder, prompts, cards = tmp_path_factory.mktemp("data"), sorted(ARCHIVE.iterdir()), sorted(CARDS.iterdir())
    (folder / "cards").symlink_to(CARDS)
    splits = {"en-train": prompts[:4], "en-validation": prompts[4:5], "en-test": prompts[5:7], "zz-train": prompts[7:]}
    for name, files in (splits | {"xx-train": cards[1:], "xx-test": cards[:1]}).items():
        manifest(folder / f"{name}.csv", files)
    moods = (f"{file},{['happy', 'angry', 'sad', 'neutral'][n % 4]},{n // 4}" for n, file in enumerate(prompts[:8]))
    (folder / "moods.csv").write_text("\n".join(["path,emotion,speaker", *moods]))
    shutil.copy(DATA / "tiny-hubert.toml", folder)
    (folder / "tiny-codec.toml").write_text((DATA / "tiny-codec.toml").read_text().replace("steps = 30", "steps = 2"))
    return folder


def study(data, old="", new=""):
    assert old in STUDY
    (data / "study.toml").write_text(STUDY.replace(old, new))
    return data / "study.toml"


@pytest.fixture(scope="module")
def results(data):
    return vocable.run_study(study(data), data, data / "out", device="cpu")


def test_a_study_with_no_question_and_two_seeds(data, tmp_path, device):
    text = STUDY.replace('xx = [{ path = "xx-train.csv" }]\n', "").replace('published = ["codec"]\n', "")
    head, *_, task = text.split("[[tasks]]")
    (path := data / "one.toml").write_text(f"questions = []\nseeds = [1, 2]\n{head}[[tasks]]{task}")
    rows = table(vocable.run_study(path, data, tmp_path, device=device))
    conditions = "waveform", "log-mels", "untrained waveform"
    assert [(row["condition"], row["seed"]) for row in rows] == [(x, seed) for seed in "12" for x in conditions]


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_tiny_study_crosses_every_condition_with_every_task(results):
    conditions = ["waveform", "log-mels", "untrained waveform", "untrained codec", "RQ1 codec"]
    conditions += [f"{name} codec {codec}" for name in ("RQ1", "RQ3") for codec in ("en", "xx", "all")]
    conditions += [f"RQ2 {front} {language}" for front in ("waveform", "pretraining") for language in ("en", "xx")]
    tasks = [("asr", "en"), ("asr", "xx"), ("ser", "yy")]
    errors = {(row["condition"], row["task"], row["language"]): row["error"] for row in table(results)}
    assert set(errors) == {(condition, *task) for condition in conditions for task in tasks}
    assert errors["waveform", "asr", "xx"] == errors["RQ2 waveform xx", "asr", "xx"]
    assert {row["language"] for row in table(results.with_name("validation.csv"))} == {"en"}
    assert "RQ3 codec all" in results.with_name("report.html").read_text()
    assert all((x.interval is not None) == (x.task == "asr") for x in vocable.report_study(results))


def left(data, path):
    return {name for name, _, done in vocable.plan_study(path, data, data / "out").steps if not done}


def test_a_new_language_reruns_only_what_it_must(data, results):
    assert not left(data, study(data))
    steps = left(data, study(data, "[codecs]", 'zz = [{ path = "zz-train.csv" }]\n[codecs]'))
    assert {"codec zz", "codec all", "pretrain zz on waveforms", "pretrain en on codec all"} <= steps
    assert all("zz" in name or "all" in name or name.startswith("list") for name in steps)


def test_equal_hours_are_equal_and_a_corrected_transcript_trains_no_model_again(data, results):
    hours = [float(row["hours"]) for row in table(results.with_name("splits.csv")) if row["split"].endswith("0.001 h")]
    assert hours == [0.001, 0.001]
    before = (path := data / "en-train.csv").read_text()
    path.write_text(before.replace("password", "pass word"))
    steps = left(data, study(data))
    path.write_text(before)
    assert {name.partition(":")[0] for name in steps} == {"prompts", "list prompts train"}


def test_a_lost_step_is_done_again_in_another_process_with_the_same_result(data, results):
    before, [lost] = results.read_text(), (data / "out" / "steps").glob("cards_mels-*")
    shutil.rmtree(lost)
    assert left(data, study(data)) == {"cards: mels"}
    vocable.run_study(study(data), data, data / "out", jobs=2, device="cpu")
    assert results.read_text() == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("folds = 2", "fold = 2", "tasks.2.fold: unknown key"),
        ("width = 4", "widht = 4", "emotion probe of moods: widht: unknown key"),
        ('probe = "emotion"', 'probe = "mood"', "no probe called 'mood'"),
        ('language = "en"', 'language = "en-GB"', r"\[languages\] has 'en'"),
        ("folds = 2", "folds = 3", "cannot make 3 folds"),
        ("xx-test.csv", "gone.csv", "missing corpora: .*gone.csv"),
        ("en-test.csv", "en-train.csv", "prompts's test set share the speaker prompt01 and 3 more"),
        ("en-validation.csv", "en-test.csv", "test set and prompts's validation set share"),
        (
            'xx = [{ path = "xx-train.csv" }',
            'xx = [{ path = "xx-test.csv" }',
            "xx pretraining corpora and cards's test",
        ),
        ("xx-test.csv", "cards", "no transcript"),
        ("moods.csv", "en-test.csv", "'emotion'"),
        ("waveform_layer = 2", "waveform_layer = 9", "has layers 1 to 2"),
        ('"tiny-hubert.toml"', '"codec-small"', "kind = 'hubert'"),
        ("hours = 0.001\nrq3", "hours = 1.0\nrq3", "every language needs 1"),
    ],
)
def test_a_wrong_study_is_refused_before_anything_is_trained(data, tmp_path, old, new, cause):
    with pytest.raises(VocableError, match=cause):
        vocable.run_study(study(data, old, new), data, tmp_path, device="cpu")
    assert not list(tmp_path.rglob("checkpoint*"))


@pytest.mark.parametrize(("name", "step"), [("paper", "pretrain ja on codec all"), ("small", "codec zh")])
def test_the_shipped_studies_pass_a_dry_run(tmp_path, name, step):
    result = run("study", "run", STUDIES / f"{name}.toml", "--dry-run", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert step in result.stdout and "missing corpus: corpora/LibriSpeech" in result.stdout
    assert not list(tmp_path.iterdir())


# Takizawa et al.: average recall on IEMOCAP, JTES and EmotionTalk, and the published coefficient of variation.
PUBLISHED = {
    "baseline": (65.11, 78.47, 77.88, 0),
    "DAC": (65.43, 77.52, 77.77, 2.22),
    "EnCodec": (66.27, 73.61, 75.74, 9.62),
    "SpeechTokenizer": (64.07, 75.21, 74.73, 4.99),
    "X-Codec": (65.27, 77.12, 75.07, 5.05),
    "PAST": (65.62, 77.62, 73.66, 8.10),
    "DAC EN+": (65.58, 77.32, 78.14, 3.08),
    "DAC JP": (65.40, 77.87, 78.36, 2.09),
    "DAC ZH": (65.18, 76.97, 77.98, 3.37),
    "DAC All": (65.71, 77.67, 78.45, 2.78),
    "SSL EN": (66.15, 69.30, 66.10, 18.61),
    "SSL JP": (64.73, 77.67, 72.10, 10.19),
    "SSL ZH": (65.16, 70.56, 74.79, 13.00),
    "codec EN+": (65.21, 77.92, 77.25, 1.38),
    "codec JP": (65.55, 76.72, 77.41, 3.76),
    "codec ZH": (66.35, 77.12, 75.46, 5.77),
    "codec All": (64.04, 77.42, 76.14, 1.87),
}


@pytest.mark.parametrize(("separator", "point"), [(",", "."), (";", ",")])
def test_the_report_reproduces_the_published_emotion_figures(tmp_path, separator, point):
    rows = [("Condition", "Task", "Language", "Error")]
    for name, recalls in PUBLISHED.items():
        rows += [
            (name, "ser", x, f"{100 - y:.2f}".replace(".", point))
            for x, y in zip(("en", "ja", "zh"), recalls, strict=False)
        ]
    (path := tmp_path / "results.csv").write_text("\r\n".join(map(separator.join, rows)), encoding="utf-8-sig")
    lines = run("study", "report", path, "--baseline", "baseline").stdout.splitlines()[1:]
    found = {name: float(value) for name, _, value in (line.rsplit(maxsplit=2) for line in lines)}
    assert found == pytest.approx({name: figures[3] for name, figures in PUBLISHED.items()}, abs=0.0301)


def report(tmp_path, *rows, html=None):
    (tmp_path / "r.csv").write_text("\n".join(["condition,task,language,error,dataset,seed", *rows]))
    return vocable.report_study(tmp_path / "r.csv", "base", html)


def test_ratios_are_averaged_within_a_language_and_names_stay_text(tmp_path):
    base = "base,asr,en,10,a,1", "base,asr,en,20,a,2", "base,asr,en,40,b,1", "base,asr,ja,5,c,1"
    own = "<i>,asr,en,10,a,1", "<i>,asr,EN,40,a,2", "<i>,asr,en,120,b,1", "<i>,asr,ja,5,c,7"
    _, found = report(tmp_path, *base, *own, html=tmp_path / "r.html")
    assert (found.ratios, found.variation) == ({"en": 2, "ja": 1}, pytest.approx(100 / 3))
    assert "<i>" not in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["other,asr,en,3"], "choose --baseline from other"),
        (["base,asr,en,3", "other,asr,ja,3"], "the baseline has none"),
        (["base,asr,en,0"], "is 0"),
        (["base,asr,en,3", "base,asr,en,4"], "line 3: a second error"),
        (["base,asr,en,nan"], "not a percentage"),
        (["base,asr,,3"], "language is missing"),
        ([], "no results"),
    ],
)
def test_results_that_cannot_be_compared_are_refused(tmp_path, rows, cause):
    with pytest.raises(VocableError, match=cause):
        report(tmp_path, *rows)


def test_with_one_job_a_step_is_seen_before_the_next_begins():
    begun = []
    with processes(1) as pool:
        assert [(step, len(begun)) for step, _ in pool.run(begun.append, "abc")] == [("a", 1), ("b", 2), ("c", 3)]
