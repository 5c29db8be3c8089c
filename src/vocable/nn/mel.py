"""Log-mel frames that do not change with a recording's level or DC offset."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vocable.values.signals import SPEECH_RATE

WINDOW = 400
HOP = 160
OVERHANG = (WINDOW - HOP) // 2
_FLOOR = 1e-7  # of the clip's loudest band


def bin_frequencies(window: int = WINDOW) -> Tensor:
    return torch.linspace(0, SPEECH_RATE / 2, window // 2 + 1)


def mel_filters(bands: int, warp: float = 1.0, window: int = WINDOW) -> Tensor:
    """Triangular HTK filters, [bin, band]. A `warp` over 1 makes voices seem higher."""
    mels = torch.linspace(0, math.log1p(SPEECH_RATE / 2 / 700), bands + 2)
    edges = 700 * torch.expm1(mels)
    edges = edges / warp ** (1 - (edges / edges[-1]) ** 4)  # The warp fades out, so the top edge stays.
    spacing = SPEECH_RATE / window
    centre, hertz = edges[1:-1], bin_frequencies(window)[:, None]
    below, above = (centre - edges[:-2]).clamp(min=spacing), (edges[2:] - centre).clamp(min=spacing)
    return torch.minimum(1 + (hertz - centre) / below, 1 - (hertz - centre) / above).clamp(min=0)


def power_spectrum(frames: Tensor) -> Tensor:
    """[..., WINDOW] -> [..., bin]"""
    spectrum = torch.fft.rfft(frames * torch.hann_window(WINDOW, device=frames.device))
    return spectrum.real.square() + spectrum.imag.square()


def compress(power: Tensor) -> Tensor:
    """[clip, frame, band] power -> its logarithm relative to the clip's peak, from about -2 to 2."""
    peak = power.flatten(1).amax(dim=1)[:, None, None].clamp(min=1e-30)
    return torch.log(power / peak + _FLOOR) * (-4 / math.log(_FLOOR)) + 2


def _frames(waveforms: Tensor) -> Tensor:
    """[clip, sample] -> [clip, sample / HOP, WINDOW]"""
    # The first difference removes DC exactly, and flattens the tilt of speech.
    lifted = F.pad(waveforms[:, 1:] - waveforms[:, :-1], (OVERHANG + 1, 2 * HOP - OVERHANG))
    hops = lifted.unflatten(1, (-1, HOP))
    return torch.cat([hops[:, :-2], hops[:, 1:-1], hops[:, 2:, : WINDOW - 2 * HOP]], dim=2)


class LogMel(nn.Module):
    filters: Tensor
    window: Tensor
    basis: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.register_buffer("filters", mel_filters(bands), persistent=False)
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)
        angles = torch.outer(torch.arange(WINDOW // 2).double(), bin_frequencies().double() * math.tau / SPEECH_RATE)
        self.register_buffer("basis", torch.stack([angles.cos(), angles.sin()]).float(), persistent=False)

    def forward(self, waveforms: Tensor) -> Tensor:
        """[clip, sample] -> [clip, sample / HOP, band]"""
        return compress(self._power(_frames(waveforms)))

    def overlapping(self, halves: Tensor) -> Tensor:
        """[half, sample] -> what `forward` gives for each two neighbours, in little over half of the work"""
        frames, place = _frames(halves.flatten()[None]).view(halves.shape[0], -1, WINDOW), torch.arange(WINDOW)
        # A window's first and last frames hang over its ends, where they hear nothing.
        heard = torch.stack([place > OVERHANG, place < WINDOW - OVERHANG]).to(frames)
        inner, outer = self._power(frames), self._power(torch.cat([frames[:, :1], frames[:, -1:]], dim=1) * heard)
        return compress(torch.cat([outer[:-1, :1], inner[:-1, 1:], inner[1:, :-1], outer[1:, 1:]], dim=1))

    def _power(self, frames: Tensor) -> Tensor:
        return self._by_products(frames) if torch.compiler.is_exporting() else power_spectrum(frames) @ self.filters

    def _by_products(self, frames: Tensor) -> Tensor:
        """ONNX Runtime multiplies matrices far faster than it runs an FFT. One butterfly halves the products."""
        early, late = (frames * self.window).chunk(2, dim=-1)
        bands = []
        for parity, folded in enumerate((early + late, early - late)):
            real, imaginary = (folded @ part[:, parity::2] for part in self.basis)
            bands.append((real * real + imaginary * imaginary) @ self.filters[parity::2])
        return bands[0] + bands[1]
