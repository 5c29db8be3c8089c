"""Whisper, as a judge of how well speech can be understood."""

import unicodedata
from collections.abc import Sequence

import torch
import transformers

from vocable.data.pronounce import written_words
from vocable.metrics.transcripts import error_name, error_rate
from vocable.models.folders import load_foreign, quiet_transformers
from vocable.values.errors import VocableError
from vocable.values.signals import SPEECH_RATE, Floats

LONGEST_SECONDS = 30
_BATCH = 16
_TOKENS_A_SECOND = 12  # More is Whisper going round in a loop.


class Recognizer:
    def __init__(self, name: str, language: str, device: str = "cpu") -> None:
        self._processor = load_foreign(transformers.WhisperProcessor, name)
        loader = transformers.WhisperForConditionalGeneration
        self._model = load_foreign(loader, name, use_safetensors=True, dtype=torch.float32).to(device)
        self.language = language
        known = getattr(self._model.generation_config, "lang_to_id", None)
        if f"<|{language}|>" not in (known or ["<|en|>"]):
            raise VocableError(f"{name} does not know the language {language!r}: give a code such as en or zh")
        self._prompt = {"language": language, "task": "transcribe"} if known else {}

    def normalised(self, text: str) -> str:
        """Whisper's own rules for other languages would erase vowel signs and tone marks."""
        if self.language == "en":
            return str(self._processor.tokenizer.normalize(text))
        return " ".join(written_words(unicodedata.normalize("NFKC", text)))

    def errors(self, texts: Sequence[str], clips: Sequence[Floats]) -> dict[str, float]:
        """The language's error rate under its name, over the clips whose text has words."""
        known = [(truth, clip) for truth, clip in zip(map(self.normalised, texts), clips, strict=True) if truth.strip()]
        if not known:
            return {}
        truths, sounds = zip(*known, strict=True)
        heard = list(map(self.normalised, self.transcribe(sounds)))
        return {f"{error_name(self.language)} %": error_rate(truths, heard, self.language)}

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[Floats]) -> list[str]:
        """Greedy transcripts of 16 kHz clips, of up to 30 s each."""
        order, texts = sorted(range(len(clips)), key=lambda number: len(clips[number])), dict[int, str]()
        for first in range(0, len(order), _BATCH):
            batch = [clips[number] for number in order[first : first + _BATCH]]
            inputs = self._processor(batch, sampling_rate=SPEECH_RATE, return_tensors="pt", return_attention_mask=True)
            longest = 16 + _TOKENS_A_SECOND * min(len(batch[-1]), LONGEST_SECONDS * SPEECH_RATE) // SPEECH_RATE
            with quiet_transformers():
                tokens = self._model.generate(**inputs.to(self._model.device), max_new_tokens=longest, **self._prompt)
            heard = self._processor.batch_decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            texts |= dict(zip(order[first:], heard, strict=False))
        return [texts[number].strip() for number in range(len(clips))]
