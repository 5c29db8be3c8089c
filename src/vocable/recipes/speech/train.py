"""The whole recipe: transcribed corpora in, a speech model's folder out."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from vocable.data.pronounce import written_words
from vocable.data.sentences import transcript
from vocable.data.sources import Source
from vocable.formats.tables import read_text
from vocable.models.codec import Codec, open_codec
from vocable.models.folders import save_model
from vocable.models.own_codec import OwnCodec
from vocable.models.speech.folders import learned_parts
from vocable.models.speech.network import SpeechNetwork
from vocable.models.speech.reading import (
    FIRST_SOUND,
    Phonemes,
    Reading,
    Sounds,
    Subwords,
    parse_lexicon,
    write_lexicon,
)
from vocable.recipes.run import Trainer
from vocable.recipes.speech.config import SpeechRecipe
from vocable.recipes.speech.examples import Example, make_examples
from vocable.recipes.speech.guesser import GuesserTask
from vocable.recipes.speech.latents import Recorded, recordings
from vocable.recipes.speech.synthetic import speak_corpus
from vocable.recipes.speech.task import SpeechTask
from vocable.training.loop import fit, stage_seed
from vocable.training.processes import first_process_first
from vocable.values.errors import VocableError
from vocable.values.folders import atomic, copy_files, name_from
from vocable.values.model_folders import (
    CODEC_FOLDER,
    LEXICON,
    TABLES,
    find_model,
    fingerprint,
    keep_codec,
)

log = logging.getLogger(__name__)
_FITTING_EXAMPLES, _NAMED_VOICES, _VOICE_SECONDS = 2000, 8, 4.0


@dataclass(eq=False)
class Material:
    recipe: SpeechRecipe
    cache: Path
    device: torch.device
    codec: Codec
    lexicon: dict[str, str]
    corpora: list[tuple[Source, Path]] = field(default_factory=list)  # each with the folder that it lies under
    recordings: list[Recorded] = field(default_factory=list)

    def encoded(self, codec_key: str) -> list[Recorded]:
        drawn = (corpus for corpus in self.corpora if corpus[0].weight)
        return [x for corpus in drawn for x in recordings(*corpus, self.cache, self.codec, codec_key, self.recipe)]

    def folder(self, kind: str, *facts: object) -> Path:
        return self.cache / f"{kind}-{name_from(facts)}"

    @property
    def texts(self) -> list[str]:
        return [" ".join(transcript(own.utterance.text, self.recipe.model.english)) for own in self.recordings]

    @property
    def subwords(self) -> Path:
        return self.folder("subwords", self.recipe.model.symbols, self.texts)


@dataclass(frozen=True, eq=False)
class Trained:
    network: SpeechNetwork
    reading: Reading
    examples: list[Example]


def synthetic_corpora(material: Material, data: Path) -> list[tuple[Source, Path]]:
    recipe, corpora = material.recipe, list[tuple[Source, Path]]()
    for voice in recipe.synthetic:
        spoken = (written_words(x.text) for x in next(recipe.corpora[0].expand(data)).utterances(data))
        # Piper and the lexicon must agree on each word, so names that the lexicon lacks are left out.
        texts = [
            known for own in spoken if (known := [x for x in own if x in material.lexicon or not material.lexicon])
        ]
        if not (folder := material.folder(voice.name, replace(voice, weight=1), texts)).exists():
            speak_corpus(voice, texts, folder, recipe.seed + len(corpora))
        corpora.append((Source(f"{folder.name}/said.csv", "manifest", weight=voice.weight), material.cache))
    return corpora


def prepare(recipe: SpeechRecipe, data: Path, cache: Path, device: torch.device) -> Material:
    place, model = find_model(recipe.codec), recipe.model
    codec = open_codec(place).to(device)
    if model.latent > codec.dimension or (model.latent < codec.dimension and not model.standardise):
        raise VocableError(f"latent must be the codec's {codec.dimension}, or with standardise = true less than that")
    if model.latents == "continuous" and not codec.decodes_unquantised:
        raise VocableError(f"the codec {recipe.codec} decodes only its codes: set latents = 'codes'")
    lexicon = parse_lexicon(read_text(data / recipe.lexicon)) if recipe.lexicon else {}
    if recipe.lexicon and not lexicon:
        raise VocableError(f"{data / recipe.lexicon} is no lexicon: each line needs a word and its phonemes")
    material = Material(recipe, cache, device, codec, lexicon)
    corpora = [(corpus, data) for source in recipe.corpora for corpus in source.expand(data) if corpus.role == "train"]
    material.corpora = [*synthetic_corpora(material, data), *corpora]
    material.recordings = material.encoded(fingerprint(place))
    if not material.recordings:
        raise VocableError("the recipe has no corpus to train on")
    if unknown := set(recipe.voices) - {own.speaker for own in material.recordings}:
        raise VocableError(f"voices names {min(unknown)}, who speaks in no corpus")
    if model.reading == "bpe" and not material.subwords.exists():
        from tokenizers import ByteLevelBPETokenizer

        tokenizer, special = ByteLevelBPETokenizer(), ["<s>", "<pad>", "</s>", "<unk>"]
        tokenizer.train_from_iterator(material.texts, model.symbols, show_progress=False, special_tokens=special)
        if tokenizer.get_vocab_size() > model.symbols:
            raise VocableError(f"symbols must be at least {tokenizer.get_vocab_size()}")
        with atomic(material.subwords) as scratch:
            scratch.mkdir()
            tokenizer.save_model(str(scratch))
    return material


def learn_reading(material: Material) -> Reading:
    recipe, lexicon = material.recipe, material.lexicon
    if recipe.model.reading == "bpe":
        return Subwords(material.subwords)
    letters = (letter for text in material.texts for word in written_words(text) for letter in word)
    inventory = sorted({sound for sounds in lexicon.values() for sound in sounds.split()} or set(letters))
    if FIRST_SOUND + len(inventory) > recipe.model.symbols:
        raise VocableError(f"symbols must be at least {FIRST_SOUND + len(inventory)}")
    if not lexicon:
        return Sounds(inventory)
    torch.manual_seed(0)
    task = GuesserTask(lexicon, inventory)
    fit(task, recipe.guesser, material.folder("guesser", lexicon, recipe.guesser), material.device)
    log.info("The guesser has %.0f%% of unseen words wholly right", 100 * task.accuracy())
    return Phonemes(inventory, lexicon, task.model.cpu().eval())


def _encoded_again(material: Material, examples: list[Example]) -> list[Example]:
    """Once the encoder has learned, the stored latents are no longer the ones that it gives."""
    key = hashlib.sha256(safetensors.torch.save(material.codec.state_dict())).hexdigest()
    with first_process_first():
        fresh = dict(zip(material.recordings, material.encoded(key), strict=True))
    material.recordings = list(fresh.values())
    return [replace(example, recorded=fresh[example.recorded]) for example in examples]


def train_stages(material: Material, examples: list[Example], out: Path) -> tuple[SpeechNetwork, list[Example]]:
    recipe = material.recipe
    torch.manual_seed(recipe.seed)
    network = SpeechNetwork(recipe.model, material.codec.dimension)
    if recipe.model.standardise:
        chosen = examples[:: len(examples) // _FITTING_EXAMPLES + 1]
        network.space.fit(torch.from_numpy(np.concatenate([x.recorded.latents[x.frames] for x in chosen])).float())
    for number, stage in enumerate(recipe.stages):
        task = SpeechTask(network, material.codec, examples, stage, recipe.optimizer)
        fit(task, stage.schedule, out / "stages" / stage.name, material.device, stage_seed(recipe.seed, number))
        if stage.codec_layers:
            examples = _encoded_again(material, examples)
    return network.cpu().eval(), examples


def train(material: Material, out: Path) -> Trained:
    recipe, reading = material.recipe, learn_reading(material)
    examples = make_examples(
        material.recordings, reading, recipe.model, recipe.longest_seconds, material.codec.clock.frame_rate
    )
    network, examples = train_stages(material, examples, out)
    return Trained(network, reading, examples)


def _voices(trained: Trained, material: Material) -> dict[str, Example]:
    """A whole utterance of a few seconds from each speaker that is to have a name."""
    heard = Counter[str]()
    for example in trained.examples:
        heard[example.recorded.speaker] += example.length
    names = material.recipe.voices or [name for name, _ in heard.most_common(_NAMED_VOICES)]
    ranked = sorted(trained.examples, key=lambda x: -abs(x.length / material.codec.clock.frame_rate - _VOICE_SECONDS))
    best = {example.recorded.speaker: example for example in ranked}
    return {name: best[name] for name in names if name in best}


def finish(trained: Trained, material: Material, folder: Path) -> None:
    recipe, network, reading, codec = material.recipe, trained.network, trained.reading, material.codec
    voices = _voices(trained, material)
    if isinstance(codec, OwnCodec):  # Its encoder may have learned.
        save_model(folder / CODEC_FOLDER, "codec", codec.config, codec.cpu())
    save_model(
        folder,
        "speech model",
        recipe.model,
        learned_parts(network, reading.guesser if isinstance(reading, Phonemes) else None),
        codec=None if isinstance(codec, OwnCodec) else keep_codec(recipe.codec, folder),
        dimension=codec.dimension,
        inventory=reading.inventory if isinstance(reading, Sounds) else [],
        voices={name: "" if recipe.model.prompt_steps else x.recorded.utterance.text for name, x in voices.items()},
    )
    steps = {
        name: network.space.steps(torch.tensor(x.recorded.latents[x.frames]).float()) for name, x in voices.items()
    }
    kept = {name: own[: recipe.model.prompt_steps or None].half() for name, own in steps.items()}
    (folder / TABLES).write_bytes(safetensors.torch.save(kept))
    if material.lexicon:
        write_lexicon(folder / LEXICON, material.lexicon)
    if isinstance(reading, Subwords):
        copy_files(material.subwords.iterdir(), folder)


TRAINER = Trainer(SpeechRecipe, prepare, train, finish)
