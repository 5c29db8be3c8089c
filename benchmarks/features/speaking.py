"""The shipped speech model, and SLED at its published size."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import torch
from measuring import Cost, called, stopwatch, timed

import vocable
from features.bench import CLI, PYTHON, Bench, Row
from vocable.models.speech.config import END, START, Sampling
from vocable.models.speech.generation import Line, Script, gaussian_noise, generate
from vocable.models.speech.network import SpeechNetwork
from vocable.nn.int8_llama import to_int8
from vocable.recipes.settings import find_recipe, read_settings
from vocable.recipes.speech.config import SpeechRecipe

_SENTENCE = "The recordings from the northern valley were made in 1974, and nobody has listened to them since. "
_TEXT = [START, *range(100, 120), END]
_FRAME_RATE = 75


def speak(count: int, streamed: bool) -> tuple[float, float]:
    """The seconds that it takes, and those that it makes."""
    speaker, text = vocable.load_speaker(device="cpu"), _SENTENCE * count

    def say() -> float:
        return vocable.speak(iter(text) if streamed else text, model=speaker).audio().seconds

    made = say()
    return stopwatch(say), made


def first_audio() -> tuple[float, float]:
    speaker = vocable.load_speaker(device="cpu")

    def begin() -> float:
        speech = vocable.speak(iter(_SENTENCE), model=speaker)
        return next(iter(speech)).shape[1] / speech.rate

    return stopwatch(begin, 9), begin()


def _published() -> SpeechNetwork:
    config = read_settings(SpeechRecipe, find_recipe("speech-sled")).model
    network = SpeechNetwork(replace(config, interleave=None, stop=1.0), 128).eval().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.normal_(std=0.02)
    return network


def in_int8() -> tuple[float, float]:
    """Seconds for each second of speech, over three."""
    to_int8(network := _published())

    def frames(count: int) -> None:
        line = Line(Script(_TEXT, network), torch.zeros(0), gaussian_noise(128, 0))
        list(islice(generate(network, [line], Sampling()), count))

    frames(3)
    return stopwatch(lambda: frames(3 * _FRAME_RATE)) / 3, 1.0


@torch.inference_mode()
def plain_loop(precision: str) -> float:
    """Seconds for a second of speech, with transformers' Llama and both streams of guidance in a batch."""
    import transformers

    network = _published()
    sizes, dtype = network.config.backbone, getattr(torch, precision)
    config = transformers.LlamaConfig(
        vocab_size=network.config.symbols,
        hidden_size=sizes.width,
        intermediate_size=sizes.hidden,
        num_hidden_layers=sizes.layers,
        num_attention_heads=sizes.heads,
    )
    llama = transformers.LlamaModel(config).to(dtype).eval()
    head, speech = copy.deepcopy(network.head).to(dtype), copy.deepcopy(network.speech).to(dtype)
    outputs = [llama(torch.tensor([_TEXT, _TEXT]), use_cache=True)]

    def step() -> None:
        told, untold = (last := outputs.pop()).last_hidden_state[:, -1]
        frame = head(untold + 2 * (told - untold), head.modulations(torch.randn(128, dtype=dtype))).to(dtype)
        outputs.append(llama(inputs_embeds=speech(frame).expand(2, 1, -1), cache=last.cache))

    return stopwatch(step, _FRAME_RATE) * _FRAME_RATE


def synthesis(bench: Bench) -> Iterator[Row]:
    second = min(called(f"{__name__}.plain_loop", precision)[1] for precision in ("bfloat16", "float32"))
    peer = "SLED in a plain loop"

    def row(what: str, function: str, *arguments: object) -> Row:
        whole, (seconds, made) = called(f"{__name__}.{function}", *arguments)
        return Row(f"{what} ({made:.3g} s)", PYTHON, Cost(seconds, whole.memory), peer, made * second)

    yield row("SLED's size in int8, with random weights and no decoding", "in_int8")
    for count in (4, 40):
        yield (own := row(f"{count} sentences", "speak", count, False))
        cost = timed("speak", _SENTENCE * count, "--out", bench.new(".wav"), "--device", "cpu")
        yield own._replace(interface=CLI, cost=cost)
    yield row("4 sentences, streamed", "speak", 4, True)
    yield row("a stream's first audio", "first_audio")
