"""From vectors to codes."""

import numba
import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.typing import NDArray
from torch import Tensor, nn

from vocable.values.signals import Floats

_NARROW, _GROUP = 8, 32
_PART = 512  # points whose distances are held at once


@numba.njit(cache=True, nogil=True, fastmath=True)
def _nearest_narrow(points: Floats, columns: Floats, chosen: NDArray[np.int64]) -> None:
    """[point, _NARROW] against [_NARROW, centre]. With so few dimensions, a matrix product only waits for memory."""
    distances = np.empty(columns.shape[1], np.float32)
    # Floats of one sign order as their bits do, and a minimum of integers is taken many at a time.
    bits = distances.view(np.int32)
    for number in range(len(points)):
        point = to_fixed_tuple(points[number], _NARROW)  # type: ignore[call-arg, var-annotated]
        for centre in range(len(distances)):
            total = np.float32(0)
            for dimension in range(_NARROW):
                total += (columns[dimension, centre] - point[dimension]) ** 2
            distances[centre] = total
        least, first = bits[0], np.int32(len(bits))
        for centre in range(len(bits)):
            least = min(least, bits[centre])
        for centre in range(len(bits)):
            first = min(first, np.int32(centre if bits[centre] == least else len(bits)))
        chosen[number] = first


def best_of(scores: Tensor) -> Tensor:
    """argmax over the last axis. ONNX Runtime's is ten times slower than its maximum, so it gets short rows."""
    if not torch.compiler.is_exporting() or scores.shape[-1] % _GROUP:
        return scores.argmax(-1)
    count = scores.shape[-1] // _GROUP
    groups = scores.reshape(-1, _GROUP)
    group = groups.amax(-1).view(-1, count).argmax(-1)
    within = groups.index_select(0, torch.arange(0, groups.shape[0], count) + group).argmax(-1)
    return (group * _GROUP + within).view(scores.shape[:-1])


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """[..., point, dimension], [..., centre, dimension] -> [..., point], by Euclidean distance."""
    if points.is_cpu and centres.dim() == 2 and centres.shape[1] <= _NARROW and not torch.compiler.is_exporting():
        chosen = np.empty(points.shape[:-1], np.int64)
        rows, columns = (F.pad(x.detach(), (0, _NARROW - x.shape[-1])).numpy() for x in (points, centres))
        rows = np.ascontiguousarray(rows.reshape(-1, _NARROW))
        _nearest_narrow(rows, np.ascontiguousarray(columns.T), chosen.reshape(-1))
        return torch.from_numpy(chosen)
    # The centres' offsets go through the product, which spares a pass over its result.
    offsets = centres.square().sum(-1, keepdim=True) / -2
    return best_of(F.pad(points, (0, 1), value=1.0) @ torch.cat([centres, offsets], dim=-1).mT)


def _totals(points: Tensor, codes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    sums = points.new_zeros(size, points.shape[1]).index_add_(0, codes, points)
    return sums, torch.bincount(codes, minlength=size).to(points.dtype)


def _draw(points: Tensor, count: int) -> Tensor:
    order = torch.randperm(max(len(points), count), device=points.device)
    return points[order[:count] % len(points)]


def kmeans(points: Tensor, size: int, iterations: int = 10, unit: bool = False) -> Tensor:
    """[point, dimension] -> [size, dimension]. With `unit`, centres stay on the sphere."""
    centres = _draw(points, size)
    for _ in range(iterations):
        codes = torch.cat([nearest(part, centres) for part in points.split(_PART)])
        sums, counts = _totals(points, codes, size)
        centres = torch.where(counts[:, None] > 0, sums / counts[:, None].clamp(min=1), _draw(points, size))
        centres = F.normalize(centres, dim=-1) if unit else centres
    return centres


class CosineCodebook(nn.Module):
    """Unit codes that follow moving averages of their frames. No gradient reaches them."""

    sums: Tensor
    counts: Tensor

    def __init__(self, size: int, dimension: int, decay: float, dead_below: float) -> None:
        super().__init__()
        self.decay, self.dead_below = decay, dead_below
        self.register_buffer("sums", torch.randn(size, dimension))
        self.register_buffer("counts", torch.zeros(size))

    @property
    def codes(self) -> Tensor:
        return F.normalize(self.sums, dim=-1)

    def forward(self, vectors: Tensor) -> Tensor:
        """[..., dimension] -> [..., code] cosines"""
        return vectors @ self.codes.T

    @torch.no_grad()
    def update(self, vectors: Tensor) -> None:
        """Learn from [frame, dimension], and put a frame in the place of each code that has died."""
        size = len(self.counts)
        if not self.counts.any():
            self.sums.copy_(_first_rank(kmeans(vectors, size, unit=True)))
        sums, counts = _totals(vectors, self(vectors).argmax(-1), size)
        if dist.is_initialized():
            dist.all_reduce(sums)
            dist.all_reduce(counts)
        share = 1 - self.decay if self.counts.any() else 1.0
        self.sums.lerp_(sums, share)
        self.counts.lerp_(counts, share)
        dead = self.counts < self.dead_below
        self.sums[dead] = _first_rank(_draw(vectors, size))[dead] * self.dead_below
        self.counts[dead] = self.dead_below


def _first_rank(tensor: Tensor) -> Tensor:
    if dist.is_initialized():
        dist.broadcast(tensor, 0)
    return tensor


class ProductQuantizer(nn.Module):
    """One byte for each of `parts` equal slices of a vector."""

    centres: Tensor  # [part, 256, dimension / parts]

    def __init__(self, dimension: int, parts: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.randn(parts, 256, dimension // parts) / dimension)

    def _slices(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(-1, (len(self.centres), -1)).transpose(0, 1)

    def fit(self, vectors: Tensor) -> None:
        self.centres.copy_(torch.stack([kmeans(part.contiguous(), 256) for part in self._slices(vectors)]))

    def forward(self, vectors: Tensor) -> Tensor:
        """[frame, dimension] -> [frame, part]"""
        return nearest(self._slices(vectors), self.centres).T


class ResidualQuantizer(nn.Module):
    """DAC's quantiser. Each stage codes a few directions of what the stages before it left."""

    def __init__(self, dimension: int, stages: int, size: int, width: int, cosine: bool) -> None:
        super().__init__()
        self.cosine = cosine
        self.down = nn.Parameter(torch.randn(stages, dimension, width) / dimension**0.5)
        self.down_bias = nn.Parameter(torch.zeros(stages, width))
        self.codes = nn.Parameter(torch.randn(stages, size, width))
        self.up = nn.Parameter(self.down.detach().mT.contiguous())
        self.up_bias = nn.Parameter(torch.zeros(stages, dimension))

    def _stage(self, number: int, residual: Tensor) -> tuple[Tensor, Tensor]:
        """What the stage sees of [..., dimension], and the code it picks."""
        seen = F.linear(residual, self.down[number].T, self.down_bias[number])
        codes = self.codes[number].detach()
        return seen, nearest(seen.detach(), F.normalize(codes, dim=-1) if self.cosine else codes)

    def encode(self, latents: Tensor, stages: int) -> Tensor:
        """[..., dimension] -> [..., stage]"""
        chosen = []
        for number in range(stages):
            chosen.append(self._stage(number, latents)[1])
            latents = latents - F.linear(
                F.embedding(chosen[-1], self.codes[number]), self.up[number].T, self.up_bias[number]
            )
        return torch.stack(chosen, dim=-1)

    def lookup(self, codes: Tensor) -> Tensor:
        """[..., stage] -> [..., dimension]"""
        stages = codes.shape[-1]
        rows = self.codes[torch.arange(stages, device=codes.device), codes]
        return rows.flatten(-2) @ self.up[:stages].flatten(0, 1) + self.up_bias[:stages].sum(dim=0)

    def forward(self, latents: Tensor, stages: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[clip, frame, dimension] through each clip's first `stages`, and the commitment and codebook losses."""
        residual, commitment, codebook = latents, latents.new_zeros(()), latents.new_zeros(())
        for number in range(int(stages.max())):
            seen, chosen = self._stage(number, residual)
            code, active = F.embedding(chosen, self.codes[number]), (stages > number)[:, None, None]
            commitment = commitment + ((seen - code.detach()).square() * active).mean()
            codebook = codebook + ((code - seen.detach()).square() * active).mean()
            residual = residual - ((seen + (code - seen).detach()) @ self.up[number] + self.up_bias[number]) * active
        return latents - residual, commitment, codebook

    @torch.no_grad()
    def fit(self, latents: Tensor) -> None:
        """Start from [frame, dimension] data: each stage takes the residual's main directions, and k-means codes."""
        size, width = self.codes.shape[1:]
        for number in range(len(self.codes)):
            mean = latents.mean(dim=0)
            basis = torch.linalg.eigh(torch.cov(latents.T))[1][:, -width:]
            seen = (latents - mean) @ basis
            codes = kmeans(seen, size, 6)
            fitted = basis, -mean @ basis, codes, basis.T, mean
            for parameter, value in zip(self.parameters(), fitted, strict=True):
                parameter[number] = _first_rank(value.contiguous())
            chosen = torch.cat([self._stage(number, part)[1] for part in latents.split(_PART)])
            latents = latents - mean - codes[chosen] @ basis.T
