"""HuBERT: its network, its labels, and its recipe."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from speech import ARCHIVE, DATA, RATE, TALK, TORCHRUN, samples_of, save
from tiny import published_codec

import vocable
from vocable import VocableError
from vocable.data.sources import Source
from vocable.models.backbones import Backbone
from vocable.models.hubert import Hubert, HubertConfig, span_mask
from vocable.nn.transformer import TransformerConfig
from vocable.recipes.hubert.config import HubertRecipe, Labels
from vocable.recipes.hubert.corpus import Corpus
from vocable.recipes.hubert.labels import label_corpus
from vocable.recipes.hubert.task import RoundTask
from vocable.recipes.hubert.train import prepare
from vocable.recipes.settings import find_recipe, read_settings
from vocable.training.loop import Schedule, fit

CPU = torch.device("cpu")
RECIPE = (DATA / "tiny-hubert.toml").read_text()
PROMPTS = sorted(ARCHIVE.iterdir())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("data")).joinpath("prompts").symlink_to(ARCHIVE)
    return folder


def train(data, folder, *changes):
    text = RECIPE
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    (folder / "recipe.toml").write_text(text)
    return vocable.train(folder / "recipe.toml", data, folder / "run", data / "cache", "cpu")


def test_the_waveform_model_equals_transformers_hubert():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.HubertConfig(
        **sizes, conv_dim=[8] * 7, num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2
    )
    theirs, ours = (
        transformers.HubertModel(config).eval(),
        Hubert(HubertConfig(TransformerConfig(16, 2, 2, 24), 8, 2, channels=(8,) * 7), None).eval(),
    )
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    encoder, front = theirs.encoder, theirs.feature_extractor.conv_layers
    pairs = [
        (ours.front.norm, front[0].layer_norm),
        (ours.position, encoder.pos_conv_embed.conv),
        (ours.norm[0], encoder.layer_norm),
    ]
    pairs += [
        (ours.input[0], theirs.feature_projection.layer_norm),
        (ours.input[1], theirs.feature_projection.projection),
    ]
    for own, other in zip(ours.front.convolutions, front, strict=True):
        own.weight.data = other.conv.weight.mT.flatten(1)
    for own, other in zip(ours.layers, encoder.layers, strict=True):
        parts = other.attention.q_proj, other.attention.k_proj, other.attention.v_proj
        own.attention.qkv.load_state_dict(
            {name: torch.cat([getattr(x, name) for x in parts]) for name in ("weight", "bias")}
        )
        pairs += [(own.attention.output, other.attention.out_proj), (own.attention_norm, other.layer_norm)]
        pairs += [(own.feed[0], other.feed_forward.intermediate_dense), (own.feed[2], other.feed_forward.output_dense)]
        pairs += [(own.feed_norm, other.final_layer_norm)]
    for own, other in pairs:
        own.load_state_dict(other.state_dict())
    sound = torch.from_numpy(TALK[None, :RATE])
    expected = theirs(
        torch.nn.functional.pad((sound - sound.mean()) / sound.std(correction=0), (40, 40))
    ).last_hidden_state
    torch.testing.assert_close(ours(sound)[-1], expected, atol=1e-3, rtol=0)


def test_the_base_preset_has_the_papers_size_and_masking():
    recipe = read_settings(HubertRecipe, find_recipe("hubert-base"))
    with torch.device("meta"):
        assert sum(x.numel() for x in Hubert(recipe.model, None).parameters()) == 94_371_712
    hidden = span_mask(200, 750, recipe.span, recipe.masked, np.random.default_rng(0))
    assert hidden.float().mean() == pytest.approx(0.57, abs=0.015)


def test_hidden_frames_cannot_be_seen():
    model, latents = Hubert(HubertConfig(TransformerConfig(16, 1, 2, 16), 4, 2), 6).eval(), torch.randn(2, 30, 6)
    assert not span_mask(2, 30, 5, 0, np.random.default_rng(0)).any()
    hidden = span_mask(2, 30, 5, 0.8, np.random.default_rng(0))
    changed = torch.where(hidden[..., None], torch.randn_like(latents), latents)
    torch.testing.assert_close(model(changed, hidden)[-1], model(latents, hidden)[-1])
    assert not torch.allclose(model(changed)[-1], model(latents)[-1])


@pytest.mark.parametrize("codec", ["codec", None])
def test_pretraining_learns_to_guess_hidden_labels(data, tmp_path, codec):
    recipe = replace(read_settings(HubertRecipe, DATA / "tiny-hubert.toml"), codec=codec)
    corpus, first = prepare(recipe, data, data / "cache", CPU).corpus, replace(recipe.rounds[0], schedule=Schedule(300))
    labels = label_corpus(corpus, first.labels, data, data / "cache", "cpu")
    assert [len(own) for own in labels] == [len(samples_of(file.stem)) // 320 for file in PROMPTS]
    torch.manual_seed(0)
    task = RoundTask(recipe, first, corpus.clips, labels, codec and vocable.load_codec(codec, "cpu"))
    fit(task, first.schedule, tmp_path, CPU)
    losses = [task.updates()[0].losses(task.batch(None, step))["masked"].item() for step in range(2, 12)]
    shares = np.bincount(np.concatenate(labels)) / sum(map(len, labels))
    assert np.mean(losses) < 0.95 * -(shares * np.log(shares)).sum()


def test_standardised_inputs_and_labels_ignore_a_voices_offset(data):
    config, latents = HubertConfig(TransformerConfig(16, 1, 2, 16), 4, 2, standardise=True), torch.randn(1, 30, 6)
    model = Hubert(config, 6).eval()
    torch.testing.assert_close(model(3 * latents + torch.randn(6))[-1], model(latents)[-1], atol=1e-4, rtol=0)
    (folder := data / "filtered").mkdir()
    for name, sound in (("a", TALK), ("b", np.convolve(TALK, [0.4, 0.35], "same"))):
        save(folder / f"{name}.wav", sound)
    corpus = Corpus([Source("filtered")], data, data / "cache")
    plain, standardised = (
        np.equal(*label_corpus(corpus, Labels(20, standardise=own), data, data / "cache", "cpu")).mean()
        for own in (False, True)
    )
    assert 1 - standardised < (1 - plain) / 2


def test_a_token_store_gives_the_model_that_its_audio_gives(data, tmp_path):
    vocable.encode(ARCHIVE, data / "store")
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    models = train(data, tmp_path / "a"), train(data, tmp_path / "b", '"prompts"', '"store"')
    one, other = (Backbone(str(model)).open().layers(TALK[None, :RATE]) for model in models)
    assert one.shape == (1, 50, 3, 16)
    torch.testing.assert_close(one, other)


def test_a_codec_of_another_rate_and_a_store_of_another_codec(data, tmp_path):
    published_codec("encodec", codec := tmp_path / "encodec")
    model = train(data, tmp_path, 'codec = "codec"', f"codec = {str(codec)!r}")
    vocable.encode(PROMPTS[0], tmp_path / "store", codec)
    shutil.rmtree(codec)
    assert Backbone(str(model), 1).open()(TALK[None, :RATE]).shape == (1, 50, 16)
    with pytest.raises(VocableError, match="was made with encodec, not with codec"):
        train(data, tmp_path / "store", '"prompts"', repr(str(tmp_path / "store")))


def test_each_channel_of_a_long_recording_is_read_in_crops(tmp_path):
    save(tmp_path / "prompts" / "call.flac", np.stack([np.tile(TALK, 3), np.tile(TALK[::-1], 3)]), "flac")
    recipe = read_settings(HubertRecipe, DATA / "tiny-hubert.toml")
    first, second = prepare(recipe, tmp_path, tmp_path / "cache", CPU).corpus.clips
    np.testing.assert_allclose(second.waveform(100, 50), TALK[::-1][2 * RATE : 3 * RATE], atol=1e-3)
    assert len(first.codes()) - first.frames in (0, 1) and (first.codes() != second.codes()).any()


def given_labels(data, tmp_path, lines, rate=100):
    (tmp_path / "given.km").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    return train(data, tmp_path, 'model = "mfcc"', f"file = {str(tmp_path / 'given.km')!r}, rate = {rate}")


LINES = [np.arange(len(samples_of(file.stem)) // 160 - 2) // 10 % 8 for file in PROMPTS]


def test_labels_can_come_from_a_file(data, tmp_path):
    assert (given_labels(data, tmp_path, LINES) / "weights.safetensors").exists()


@pytest.mark.parametrize(
    ("lines", "rate", "cause"),
    [
        (LINES, 50, "line 1: .* labels at 50 Hz do not fit"),
        (LINES[1:], 100, "11 lines of labels, for 12 utterances"),
        (LINES[::-1], 100, "do not fit"),
        ([line + 1 for line in LINES], 100, "from 0 to 7"),
    ],
)
def test_labels_that_disagree_with_the_audio_are_refused_before_training(data, tmp_path, lines, rate, cause):
    with pytest.raises(VocableError, match=cause):
        given_labels(data, tmp_path, lines, rate)
    assert not list(tmp_path.rglob("checkpoint*"))


IN_FLOAT32 = """
import sys, vocable
from vocable.training import loop
loop.has_fast_bfloat16 = lambda device: False
vocable.train(*sys.argv[1:], device="cpu")
"""


def test_two_processes_train_the_model_that_one_does(data, tmp_path):
    (script := tmp_path / "train.py").write_text(IN_FLOAT32)
    # The keys' bias has no true gradient, and Adam would blow its rounding errors up.
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE.replace("rate = 0.003", "rate = 0.003\nepsilon = 1e-4"))
    for name, launcher in (("one", [sys.executable]), ("two", TORCHRUN)):
        subprocess.run([*launcher, script, recipe, data, tmp_path / name, data / "cache"], check=True, timeout=600)
    one, two = (load_file(tmp_path / name / "rounds" / "first" / "checkpoint.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=2e-4, rtol=1e-3)
    assert (tmp_path / "two" / "model" / "weights.safetensors").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pretraining_on_a_gpu(data, tmp_path):
    model = vocable.train(DATA / "tiny-hubert.toml", data, tmp_path, device="cuda")
    assert Backbone(str(model)).open("cuda")(TALK[None, :RATE]).isfinite().all()
