"""Mamba-2 in its dual form: on a short window, the scan is one decay-masked matrix product."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_EPS = 1e-5
_FORGOTTEN = -30.0  # Keeps exp() out of the slow subnormal range.
_LEAST_STEP = 1e-12


@dataclass(frozen=True)
class MixerConfig:
    expand: int
    heads: int
    state: int
    kernel: int
    step_range: tuple[float, float] = (0.001, 0.1)


def rms_norm(width: int) -> nn.RMSNorm:
    return nn.RMSNorm(width, eps=_EPS)


def scan_matrix(b: Tensor, c: Tensor, step: Tensor, rate: Tensor, reverse: bool) -> Tensor:
    """How much each input reaches each output: [clip, head, output time, input time].

    b, c: [clip, time, state]; step: [clip, head, time]; rate: [head], the speed of forgetting.
    """
    forgetting = step * rate[:, None]
    elapsed = forgetting.cumsum(dim=-1)
    if reverse:
        elapsed = forgetting - elapsed
    # An input's step goes into the exponent, which spares a pass over the matrix.
    entered = elapsed + (step + _LEAST_STEP).log()
    weights = (entered[..., None, :] - elapsed[..., :, None]).clamp(_FORGOTTEN, -_FORGOTTEN).exp()
    affinity = c @ b.transpose(1, 2)
    affinity = affinity.triu() if reverse else affinity.tril()
    return affinity[:, None] * weights


class Mamba2(nn.Module):
    """With two directions, a forward and a backward scan share their values, gate and projections."""

    def __init__(self, width: int, config: MixerConfig, directions: int = 1) -> None:
        super().__init__()
        inner, heads = width * config.expand, config.heads
        self.directions = directions
        self.sizes = [inner, 2 * directions * config.state, directions * heads]
        self.gate = nn.Linear(width, inner, bias=False)
        self.values = nn.Linear(width, inner, bias=False)
        self.selection = nn.Linear(width, sum(self.sizes[1:]), bias=False)
        self.values_conv = ShortConv(inner, config.kernel, causal=directions == 1)
        self.selection_conv = ShortConv(self.sizes[1], config.kernel, causal=directions == 1)
        step = torch.empty(directions * heads).uniform_(*map(math.log, config.step_range)).exp()
        self.step_bias = nn.Parameter(step.expm1().log())
        self.log_rate = nn.Parameter(torch.empty(directions * heads).uniform_(1, 16).log())
        self.skip = nn.Parameter(torch.ones(heads))
        self.norm = rms_norm(inner)
        self.output = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """[clip, time, width] -> the same"""
        values = F.silu(self.values_conv(self.values(x))).unflatten(2, (len(self.skip), -1)).transpose(1, 2)
        bc, step = self.selection(x).split(self.sizes[1:], dim=-1)
        bc = F.silu(self.selection_conv(bc)).float().chunk(2 * self.directions, dim=-1)
        steps = F.softplus(step.float() + self.step_bias).transpose(1, 2).chunk(self.directions, dim=1)
        rates = self.log_rate.exp().chunk(self.directions)
        matrix = self.skip[:, None, None] * torch.eye(x.shape[1], device=x.device)
        for way in range(self.directions):
            matrix = matrix + scan_matrix(bc[2 * way], bc[2 * way + 1], steps[way], rates[way], reverse=way == 1)
        mixed = (matrix.to(values.dtype) @ values).transpose(1, 2).flatten(2)
        return self.output(self.norm((mixed * F.silu(self.gate(x))).float()))


class ShortConv(nn.Module):
    """A depthwise convolution over [clip, time, channel]."""

    def __init__(self, channels: int, kernel: int, causal: bool) -> None:
        super().__init__()
        self.padding = kernel - 1 if causal else kernel // 2
        self.taps = nn.Parameter(torch.empty(kernel, channels).uniform_(-1, 1) / math.sqrt(kernel))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        # As an image of one row with its channels last, nothing is transposed in memory.
        image, kernels = x[:, None].permute(0, 3, 1, 2), self.taps.T[:, None, None]
        result = F.conv2d(image, kernels, self.bias, padding=(0, self.padding), groups=len(self.bias))
        result = result.permute(0, 2, 3, 1).squeeze(1)
        return result if 2 * self.padding < len(self.taps) else result[:, : x.shape[1]]


class TwinLayer(nn.Module):
    """The paper's bidirectional layer: a whole mixer for each direction."""

    def __init__(self, width: int, mixer: MixerConfig) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(nn.Sequential(rms_norm(width), Mamba2(width, mixer)) for _ in range(2))
        self.norms = nn.ModuleList(rms_norm(width) for _ in range(2))
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        both = self.norms[0](self.mixers[0](x) + x) + self.norms[1](self.mixers[1](x.flip(1)).flip(1) + x)
        return both + self.output(both)


class SharedLayer(nn.Module):
    """One mixer for both directions, then an MLP: most of its work is large matrix products."""

    def __init__(self, width: int, mixer: MixerConfig, hidden: int) -> None:
        super().__init__()
        self.mixer = nn.Sequential(rms_norm(width), Mamba2(width, mixer, directions=2))
        self.mlp = nn.Sequential(
            rms_norm(width),
            nn.Linear(width, hidden, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, width, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(x)
        return x + self.mlp(x)
