"""The codec contract, on the shipped codec and on the published ones, and codec training."""

from dataclasses import replace

import numpy as np
import pystoi
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from speech import ARCHIVE, CARDS, DATA, RATE, TALK, samples_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import enlivened, published_codec

import vocable
from vocable import VocableError
from vocable.audio.pieces import pieces
from vocable.models.own_codec import OwnCodec
from vocable.nn.pitch import MIDDLE_HERTZ, PitchTracker
from vocable.nn.quantizers import ResidualQuantizer, nearest
from vocable.nn.spectra import analyse, synthesise
from vocable.recipes.codec.config import CodecRecipe
from vocable.recipes.codec.train import TRAINER
from vocable.recipes.settings import find_recipe, read_settings
from vocable.training.loop import Schedule

PUBLISHED = ["encodec", "dac", "xcodec", "mimi"]
CARD = samples_of("cards5")


@pytest.fixture(scope="module")
def shipped():
    return vocable.load_codec(device="cpu")


@pytest.fixture(scope="module", params=["shipped", *PUBLISHED])
def codec(request, tmp_path_factory, device):
    if request.param == "shipped":
        return vocable.load_codec(device=device)
    published_codec(request.param, folder := tmp_path_factory.mktemp(request.param))
    return vocable.load_codec(folder, device)


def test_the_shipped_codec_keeps_speech_and_degrades_gently(shipped):
    made = [shipped.round_trip(CARD[None], stages)[0] for stages in (18, 8, 3)]
    scores = [pystoi.stoi(CARD, sound, RATE) for sound in made]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] > 0.93
    assert scores[-1] > 0.7
    assert made[0].std() == pytest.approx(CARD.std(), rel=0.12)
    assert (shipped.bitrate(), shipped.dimension, shipped.clock.frame_rate) == (9000, 128, 50)
    assert shipped.config == read_settings(CodecRecipe, find_recipe("codec-small")).model


@pytest.mark.parametrize("samples", [0, 1, 161, 16_001])
def test_a_round_trip_is_exactly_as_long_as_its_input(codec, samples):
    assert codec.encode(TALK[None, :samples]).shape == (1, -(-samples // codec.clock.hop), codec.stages)
    assert codec.round_trip(TALK[None, :samples]).shape == (1, samples)


def test_tokens_depend_neither_on_the_batch_nor_on_how_the_sound_arrives(codec):
    rate = codec.clock.sample_rate
    sound = np.resize(TALK, 13 * rate + 7)
    alone = codec.encode(sound[None])
    assert codec.encode(sound[None, : 10 * rate]).shape[1] == 10 * codec.clock.frame_rate
    np.testing.assert_array_equal(codec.encode(np.stack([sound[::-1], sound]))[1:], alone)
    blocks = (sound[None, start : start + 7777] for start in range(0, len(sound), 7777))
    np.testing.assert_array_equal(np.concatenate(list(codec.encode_stream(blocks)), axis=1), alone)
    np.testing.assert_array_equal(codec.encode(sound[None, :rate], 2), codec.encode(sound[None, :rate])[..., :2])


def test_the_shipped_codecs_pieces_equal_the_whole(shipped):
    sound = np.resize(TALK, 22 * RATE)[None]
    with torch.inference_mode():
        latents = shipped.piece_latents(torch.tensor(sound))
        whole = shipped.piece_sound(latents, None, slice(0, 1))[0].numpy()
    np.testing.assert_allclose(shipped.embed(sound), latents, atol=2e-3)
    steps = np.array_split(latents.numpy()[:, :200], 67, axis=1)
    streamed = np.concatenate(list(shipped.decode_stream(steps, eager=True)), axis=1)[:, : 3 * RATE]
    for made in (shipped.decode(latents.numpy()), streamed):
        assert (made - whole[:, : made.shape[1]]).std() < 0.01 * whole.std()


def test_the_decoder_looks_only_a_little_ahead(shipped):
    latents = shipped.embed(CARD[None])
    changed, ahead = latents.copy(), shipped.decoder_reach[1]
    changed[:, 60:] += 1
    first, second = shipped.decode(latents), shipped.decode(changed)
    np.testing.assert_array_equal(first[:, : (60 - ahead) * 320], second[:, : (60 - ahead) * 320])
    assert ahead <= 8


@pytest.mark.parametrize("sound", [np.zeros(RATE), np.ones(RATE), np.sign(TALK[:RATE]), 3e4 * TALK[:RATE]])
def test_odd_sound_gives_finite_sound(shipped, sound):
    made = shipped.round_trip(sound[None].astype(np.float32))
    assert np.isfinite(made).all()
    assert sound.any() or np.abs(made).max() < 1e-3


@pytest.mark.parametrize("kind", PUBLISHED)
def test_an_adapter_gives_the_librarys_own_output(kind, tmp_path):
    model, codec = published_codec(kind, tmp_path), vocable.load_codec(tmp_path, "cpu")
    sound = torch.tensor(TALK[None, None, 8000 : 8000 + 12 * 1920])
    with torch.no_grad():
        if kind == "encodec":
            codes = model.encode(sound, bandwidth=3.0).audio_codes[0]
            expected = model.decode(codes[None], [None]).audio_values
        else:
            codes = model.encode(sound).audio_codes
            expected = model.decode(audio_codes=codes).audio_values
    assert len(codes.unique()) > 3
    np.testing.assert_array_equal(codec.encode(sound[0].numpy()), codes.mT)
    made = codec.round_trip(sound[0].numpy())[0, : expected.shape[-1]]
    np.testing.assert_allclose(made, expected.flatten(), atol=1e-3 * float(expected.std()))


def test_other_models_are_refused_by_name(tmp_path):
    published_codec("encodec", tmp_path / "stereo", audio_channels=2)
    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    for name, cause in ((tmp_path / "stereo", "stereo"), (tmp_path / "bert", "is a bert"), ("fast", "codec is needed")):
        with pytest.raises(VocableError, match=cause):
            vocable.load_codec(name)


def test_the_dac_preset_is_transformers_dac():
    config = read_settings(CodecRecipe, find_recipe("codec-dac")).model
    sizes = {"downsampling_ratios": config.waveform.strides, "n_codebooks": config.stages}
    torch.manual_seed(0)
    theirs, ours = enlivened(transformers.DacModel(transformers.DacConfig(**sizes))), OwnCodec(config).eval()
    kinds = torch.nn.Conv1d | torch.nn.ConvTranspose1d
    with torch.no_grad():
        for half in ("encoder", "decoder"):
            layers = (
                [x for x in getattr(m, half).modules() if isinstance(x, kinds) or hasattr(x, "alpha")]
                for m in (ours, theirs)
            )
            for own, other in zip(*layers, strict=True):
                if isinstance(own, kinds):
                    own.weight = other.weight.clone()
                    own.bias.copy_(other.bias.normal_(std=0.01))
                else:
                    own.alpha.copy_(other.alpha.uniform_(0.5, 2))
        for number, stage in enumerate(theirs.quantizer.quantizers):
            down, up = stage.in_proj, stage.out_proj
            values = (
                down.weight[..., 0].T,
                down.bias,
                stage.codebook.weight,
                up.weight[..., 0].T,
                up.bias.normal_(std=0.01),
            )
            for parameter, value in zip(ours.quantizer.parameters(), values, strict=True):
                parameter[number] = value
        sound = torch.tensor(TALK[None, 8000:14400])
        codes = theirs.encode(sound[None]).audio_codes
        expected = theirs.decode(audio_codes=codes).audio_values[0]
    np.testing.assert_array_equal(ours.encode(sound.numpy()), codes.mT)
    np.testing.assert_allclose(ours.round_trip(sound.numpy())[0, :-8], expected, atol=1e-3 * float(expected.std()))


@pytest.fixture
def data(tmp_path):
    (tmp_path / "prompts").symlink_to(ARCHIVE)
    (tmp_path / "cards").symlink_to(CARDS)
    return tmp_path


def test_the_dac_recipe_trains_with_all_its_losses(data):
    """Narrower than the preset, and otherwise the same."""
    recipe, tiny = (read_settings(CodecRecipe, find_recipe(name)) for name in ("codec-dac", DATA / "tiny-codec.toml"))
    model = replace(
        recipe.model, dimension=32, waveform=replace(recipe.model.waveform, encoder_width=2, decoder_width=32)
    )
    judges = replace(recipe.discriminators, period_channels=(2, 2, 2, 2, 2), spectral_channels=2)
    stage = replace(recipe.stages[0], schedule=Schedule(2), batch=2)
    recipe = replace(recipe, model=model, discriminators=judges, stages=(stage,), corpora=tiny.corpora)
    trained = vocable.load_codec(TRAINER.run(recipe, data, data / "run", data / "cache", "cpu"), "cpu")
    logged = EventAccumulator(str(data / "run" / "stages" / "dac")).Reload()
    losses = {name: logged.Scalars(name)[-1].value for name in logged.Tags()["scalars"]}
    assert losses.keys() == {"mel", "feature", "adversarial", "commitment", "codebook", "discriminator"}
    assert min(losses.values()) > 0
    torch.manual_seed(recipe.seed)
    start, end = OwnCodec(model).state_dict(), load_file(data / "run" / "stages" / "dac" / "checkpoint.safetensors")
    assert not [name for name, value in start.items() if torch.equal(value, end[f"model/codec.{name}"])]
    assert trained.round_trip(CARD[None]).shape == (1, len(CARD))


def test_the_small_recipe_learns(data, device):
    trained = vocable.load_codec(vocable.train(DATA / "tiny-codec.toml", data, data / "run", device=device), device)
    untrained = OwnCodec(trained.config)
    before, after = (pystoi.stoi(TALK, codec.round_trip(TALK[None])[0], RATE) for codec in (untrained, trained))
    assert after > before + 0.1


@pytest.mark.parametrize("cosine", [False, True])
def test_the_quantisers_three_paths_agree_and_each_stage_helps(cosine):
    torch.manual_seed(0)
    quantizer, latents = ResidualQuantizer(12, 4, 32, 3, cosine), torch.randn(4, 500, 12) * torch.arange(12) + 5
    quantizer.fit(latents.flatten(0, 1))
    trained = quantizer(latents, torch.arange(1, 5))[0]
    summed = torch.stack([quantizer.lookup(quantizer.encode(own, stages)) for stages, own in enumerate(latents, 1)])
    torch.testing.assert_close(trained, summed, atol=1e-4, rtol=0)
    assert ((summed - latents).square().mean(dim=(1, 2)).diff() < 0).all()


@pytest.mark.parametrize("width", [1, 8, 9])
def test_nearest_against_every_distance(width):
    torch.manual_seed(0)
    points, centres = torch.randn(3, 50, width), torch.randn(101, width)
    assert torch.equal(nearest(points, centres), (points[..., None, :] - centres).norm(dim=-1).argmin(-1))


@pytest.mark.parametrize("hertz", [70, 123, 260, 480])
def test_pitch_is_tracked_without_its_fundamental(hertz):
    phase = 2 * torch.pi * hertz * torch.arange(RATE) / RATE
    octaves, _ = PitchTracker()(sum(torch.sin(k * phase) / k for k in range(2, 12))[None])
    assert (MIDDLE_HERTZ * 2 ** octaves[0, 5:-5]).tolist() == pytest.approx([hertz] * 90, rel=0.015)


def test_spectra_turn_back_into_their_sound():
    sound = torch.tensor(TALK[None, :RATE])
    torch.testing.assert_close(synthesise(analyse(sound, 480)), sound)


@given(st.lists(st.integers(0, 30), max_size=8), st.sampled_from([None, 1, 7]), st.integers(0, 9), st.integers(0, 9))
def test_pieces_cover_a_stream_once_with_their_context(sizes, length, before, after):
    steps = np.arange(sum(sizes))
    cut = list(pieces(np.split(steps[None], np.cumsum(sizes), axis=1), length, before, after))
    assert [step for piece in cut for step in piece.values[0, piece.own]] == steps.tolist()
    for piece in cut:
        own = piece.values[0, piece.own]
        assert piece.values[0].tolist() == steps[max(own[0] - before, 0) : own[-1] + 1 + after].tolist()
