"""Audio as a WAV file."""

import io
import wave

import numpy as np

from vocable.values.signals import Audio


def wav_bytes(audio: Audio) -> bytes:
    """16 bits a sample. Sound that would clip is turned down."""
    gain = 32767 / max(1.0, float(np.abs(audio.samples).max(initial=0)))
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((len(audio.samples), 2, audio.rate, 0, "NONE", ""))
        file.writeframes(np.rint(audio.samples.T * gain).astype(np.int16).tobytes())
    return data.getvalue()
