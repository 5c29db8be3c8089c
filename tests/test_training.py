"""The training loop, and the tokenizer's recipe from corpus to search."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from speech import ARCHIVE, CARDS, DATA, FORWARD, RATE, TALK, TORCHRUN, WORDS, run

import vocable
from vocable import Index, VocableError
from vocable.data.align import Transcribed, align
from vocable.data.pronounce import pronounce
from vocable.data.sources import Source
from vocable.formats.praat import textgrid_bytes
from vocable.models.backbones import Backbone
from vocable.models.tokenizer import SearchTokenizer
from vocable.models.torch_tokenizer import load_encoder
from vocable.recipes.settings import find_recipe, pin_settings, read_settings
from vocable.recipes.tokenizer.config import TokenizerRecipe
from vocable.recipes.tokenizer.export import export
from vocable.recipes.tokenizer.material import Material
from vocable.recipes.tokenizer.task import StageTask
from vocable.recipes.tokenizer.train import train_stages
from vocable.training import loop
from vocable.training.optimizers import OptimizerConfig
from vocable.values.model_folders import find_model

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Corpora with a CTM file, with TextGrids and with only transcripts, and a small random teacher."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "prompts").symlink_to(ARCHIVE)
    (folder / "cards").symlink_to(CARDS)
    (folder / "words.ctm").symlink_to(DATA / "words.ctm")
    said = (f"prompts/{file.name},{' '.join(word.label for word in WORDS[file.stem])}" for file in ARCHIVE.iterdir())
    (folder / "said.csv").write_text("\n".join(["path,text", *sorted(said)]))
    (folder / "grids").mkdir()
    for file in CARDS.iterdir():
        (folder / "grids" / f"{file.stem}.TextGrid").write_bytes(textgrid_bytes({"words": WORDS[file.stem]}, 0))
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layers": 2, "decoder_layers": 1}
    config = transformers.WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2)
    transformers.WhisperModel(config).save_pretrained(folder / "teacher")
    transformers.WhisperFeatureExtractor().save_pretrained(folder / "teacher")
    recipe = (DATA / "tiny.toml").read_text().replace('"teacher"  # folder', json.dumps(str(folder / "teacher")))
    (folder / "tiny.toml").write_text(recipe)
    return folder


@pytest.fixture(scope="module")
def recipe(data):
    return read_settings(TokenizerRecipe, data / "tiny.toml")


def weights(out, stage="2-tokens"):
    return load_file(out / "stages" / stage / "checkpoint.safetensors")


def test_a_resumed_run_equals_an_unbroken_one(data, recipe, tmp_path, monkeypatch):
    def train(name):
        train_stages(Material(recipe, data, data / "cache", CPU), tmp_path / name)

    train("unbroken")
    batch, drawn = StageTask.batch, []

    def interrupted(self, random, progress):
        drawn.append(self.stage.name)
        if len(drawn) % 5 == 0:
            raise KeyboardInterrupt
        return batch(self, random, progress)

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(StageTask, "batch", interrupted)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            train("broken")
    train("broken")
    assert set(drawn[4::5]) == {stage.name for stage in recipe.stages}
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


def test_training_lowers_each_stages_losses(data, recipe, tmp_path):
    material = Material(recipe, data, data / "cache", CPU)
    torch.manual_seed(recipe.seed)
    before = SearchTokenizer(recipe.model)
    longer = tuple(replace(stage, schedule=loop.Schedule(300, end=0.0)) for stage in recipe.stages[1:])
    after = train_stages(Material(replace(recipe, stages=longer), data, data / "cache", CPU), tmp_path / "long")

    def losses(model):
        torch.manual_seed(0)
        stage = replace(recipe.stages[-1], distil=0, batch=48)
        task = StageTask(
            model,
            stage,
            recipe.optimizer,
            material.labelled.sampler(replace(recipe.pairs, align_on="input"), 1.1, recipe.model),
            material.augmenter(),
            None,
        )
        return task.updates()[0].losses(task.batch(np.random.default_rng(0), 0))

    first, last = losses(before), losses(after)
    assert set(last) == {"contrast", "commitment", "ctc", "prediction"}
    assert last["contrast"] < 0.8 * first["contrast"]
    torch.testing.assert_close(last["ctc"], 0.5 * last["contrast"])


def test_train_under_torchrun_gives_a_model_that_searches(data, tmp_path):
    arguments = ["-m", "vocable", "train", data / "tiny.toml", "--data", data, "--out", tmp_path / "run"]
    result = subprocess.run([*TORCHRUN, *arguments], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert list((tmp_path / "run" / "stages" / "1-pairs").glob("events.out.tfevents.*"))
    assert str(data).encode() not in (tmp_path / "run" / "model" / "encoder.onnx").read_bytes()
    index = Index(tmp_path / "index", tmp_path / "run" / "model")
    index.add(ARCHIVE)
    [hit] = index.search(f"{ARCHIVE / 'prompt07.opus'}@0.3-1.3", top=1, min_score=0)
    assert (hit.file.stem, hit.start) == ("prompt07", pytest.approx(0.3, abs=0.15))
    assert "another model" in run("search", FORWARD, "--index", index.folder, "--model", "fast").stderr
    (tmp_path / "other.toml").write_text((data / "tiny.toml").read_text().replace("rate = 0.003", "rate = 0.1"))
    with pytest.raises(VocableError, match="other settings for optimizer"):
        vocable.train(tmp_path / "other.toml", data, tmp_path / "run")


TWO_PROCESSES = """
import sys, torch
from pathlib import Path
from vocable.training.loop import Schedule, Update, fit
from vocable.training.processes import joined, rank

class Line:
    torch.manual_seed(0)
    model, points = torch.nn.Linear(3, 1), torch.randn(8, 4)
    def batch(self, random, progress):
        return self.points.chunk(2)[rank()] if torch.distributed.is_initialized() else self.points
    def updates(self):
        error = lambda rows: {"error": (self.model(rows[:, :3]) - rows[:, 3:]).square().mean()}
        return [Update([torch.optim.SGD(self.model.parameters(), 0.1)], error)]

with joined("cpu") as device:
    fit(Line(), Schedule(5), Path(sys.argv[1]), device)
"""


def test_two_processes_agree_with_one(tmp_path):
    (script := tmp_path / "line.py").write_text(TWO_PROCESSES)
    subprocess.run([sys.executable, script, tmp_path / "one"], check=True)
    subprocess.run([*TORCHRUN, script, tmp_path / "two"], check=True)
    one, two = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=0.01 if loop.has_fast_bfloat16(CPU) else 1e-6, rtol=0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("width = ", "widht = ", "model.wid"),
        ("negatives = ", "negativs = ", "pairs.negativs: unknown key"),
        ('path = "cards"', 'path = "gone"', "gone is missing"),
        ('"words.ctm"', '"grids"', "names no recording of prompts"),
        ('language = "letters"', "", "give its language"),
        ("[model]", 'noise = "gone"\n[model]', "no recorded noise"),
        ("[model]", "[model", "not a TOML file"),
    ],
)
def test_a_wrong_recipe_is_refused_by_name(data, tmp_path, old, new, cause):
    (tmp_path / "wrong.toml").write_text((data / "tiny.toml").read_text().replace(old, new))
    with pytest.raises(VocableError, match=cause):
        vocable.train(tmp_path / "wrong.toml", data, tmp_path / "run")
    assert not list(tmp_path.rglob("checkpoint*"))


def test_word_times_beyond_their_audio_are_refused(data, recipe, tmp_path):
    (tmp_path / "late.ctm").write_text("prompt01 1 300 40 frames\n")
    corpora = (replace(recipe.corpora[0], word_times=str(tmp_path / "late.ctm")),)
    with pytest.raises(VocableError, match=r"ends at 340\.00 s, but prompt01 lasts"):
        Material(replace(recipe, corpora=corpora), data, data / "cache", CPU)


def test_a_changed_corpus_gets_a_new_bank_and_other_files_are_passed_over(tmp_path):
    (corpus := shutil.copytree(CARDS, tmp_path / "corpus")).joinpath("README").write_text("Notes")
    assert len(Source("corpus").bank(tmp_path, tmp_path / "cache").entries) == 5
    (corpus / "cards1.flac").unlink()
    assert len(Source("corpus").bank(tmp_path, tmp_path / "cache").entries) == 4


def test_features_are_not_shared_between_versions_of_a_model(data, tmp_path):
    teacher = shutil.copytree(data / "teacher", tmp_path / "teacher")
    before = Backbone(str(teacher)).name
    transformers.WhisperModel(transformers.AutoConfig.from_pretrained(teacher)).save_pretrained(teacher)
    assert Backbone(str(teacher)).name != before
    assert Backbone("a/b", revision="1").name != Backbone("a/b", revision="2").name


def test_a_common_voice_folder_names_its_language(tmp_path):
    (tmp_path / "sw" / "clips").mkdir(parents=True)
    (tmp_path / "sw" / "validated.tsv").write_text("client_id\tpath\tsentence\n")
    assert [source.language for source in Source("sw").expand(tmp_path)] == ["sw"]


def test_muon_leaves_a_network_without_linear_layers_to_adam():
    [adam] = OptimizerConfig(0.1, muon=True).build(torch.nn.Conv1d(1, 1, 3))
    assert len(adam.param_groups[0]["params"]) == 2


def test_settings_are_fixed_only_by_a_stages_checkpoint(recipe, tmp_path):
    def save_in(folder):
        pin_settings(recipe, tmp_path)
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "checkpoint.safetensors").touch()

    save_in("cache/guesser")
    pin_settings(replace(recipe, seed=7), tmp_path)
    save_in("stages/first")
    with pytest.raises(VocableError, match="other settings for seed"):
        pin_settings(replace(recipe, seed=7), tmp_path)


def test_the_shipped_recipe_describes_the_shipped_model():
    assert read_settings(TokenizerRecipe, find_recipe("search-fast")).model == load_encoder(find_model()).config


def test_onnx_equals_pytorch(tmp_path):
    model = load_encoder(find_model())
    export(model, tmp_path)
    exact, shipped = vocable.load_tokenizer(tmp_path), vocable.load_tokenizer()
    for clip in (TALK[4000:24480], TALK[30000:34480]):
        with torch.no_grad():
            expected = model(torch.from_numpy(clip)[None])[0]
        np.testing.assert_allclose(exact.embed(clip).vectors, expected, atol=2e-3)
        assert (shipped.embed(clip).vectors * expected.numpy()).sum(axis=1).mean() > 0.99
    piece, rising = TALK[4000:34720], (torch.arange(32)[:, None] + 0.5) / 32
    with torch.no_grad():
        first, second = model(torch.from_numpy(piece).unfold(0, 20480, 10240))
        codes = model.quantize(torch.nn.functional.normalize(first[32:].lerp(second[:32], rising), dim=1))
    assert (exact.encode(piece).codes == codes.numpy()).mean() > 0.98


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_a_gpu(data, tmp_path):
    model = vocable.train(data / "tiny.toml", data, tmp_path, device="cuda")
    assert np.isfinite(vocable.load_tokenizer(model).embed(TALK[:8000]).vectors).all()


def test_a_teachers_head_becomes_a_tokenizer_that_a_probe_can_read(data, tmp_path, device):
    text = (data / "tiny.toml").read_text().replace('"search"', '"features"')
    text = re.sub(r"(?s)bands = .*?(?=dimension)|window = 128|\[optimizer\].*?(?=\[\[corpora)", "", text)
    (recipe := tmp_path / "features.toml").write_text(text)
    model = vocable.train(recipe, data, tmp_path / "run", data / "cache", device)
    (index := Index(tmp_path / "index", model)).add(ARCHIVE, device=device)
    [hit] = index.search(f"{ARCHIVE / 'prompt07.opus'}@0.3-1.3", top=1, min_score=0)
    assert hit.file.stem == "prompt07"
    assert Backbone(str(model)).open(device)(TALK[None, :RATE]).shape == (1, 50, 16)


def test_a_loss_that_explodes_under_clipped_gradients_stops_training(tmp_path):
    model = torch.nn.Linear(1, 1)
    update = loop.Update([torch.optim.SGD(model.parameters(), 0.0)], lambda size: {"loss": model.bias.sum() * 0 + size})
    task = SimpleNamespace(model=model, batch=lambda _, progress: 1e6**progress, updates=lambda: [update])
    with pytest.raises(VocableError, match="diverged"):
        loop.fit(task, loop.Schedule(10), tmp_path, CPU)


def test_a_waveform_teacher_gives_a_frame_for_every_hop(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes, conv_dim=[8] * 7)).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    features = Backbone(str(tmp_path), 1).open().features([TALK[:320], TALK[:RATE]])
    assert [piece.shape for piece in features] == [(1, 16), (50, 16)]


def test_alignment_from_a_flat_start_finds_every_phone():
    """Synthetic features: each phone is a point in noise, and lasts 2 to 9 frames."""
    random, utterances, expected = np.random.default_rng(0), [], []
    points = {phone: random.normal(size=12) for phone in " abcdefgh"}
    for number in range(120):
        order = random.permutation(list("abcdefgh")).tolist()
        words = [order[:3], order[3:5], order[5:]]
        spoken = [" ", *words[0], *[" "] * (number % 2), *words[1], *words[2], " "]
        ends = np.cumsum(lengths := random.integers(2, 10, len(spoken)))
        clean = np.repeat([points[phone] for phone in spoken], lengths, axis=0)
        utterances.append(Transcribed(clean + 0.5 * random.normal(size=clean.shape), words, "xy"[number % 2]))
        expected.append(np.stack([ends - lengths, ends], axis=1)[np.array(spoken) != " "])
    assert (np.array(align(utterances, margin=5)) == expected).mean() > 0.95


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs eSpeak NG")
def test_homophones_are_pronounced_alike():
    [[first, second, third]] = pronounce(["Knight, night; nine"], "en")
    assert first == second != third


def test_pronunciations_keep_tones_and_fall_back_to_letters():
    assert pronounce(["妈，马。", "A4"], "zh-CN") == [[["m", "a1"], ["m", "a3"]], []]
    assert pronounce(["山"], "ja") == [[list("yama")]]
    assert pronounce(["Mu-ra!", "5"], "letters") == [[["m", "u"], ["r", "a"]], []]
