"""From vectors to codes."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """[..., point, dimension], [..., centre, dimension] -> [..., point], by Euclidean distance."""
    return (points @ centres.transpose(-1, -2) - centres.square().sum(-1).unsqueeze(-2) / 2).argmax(-1)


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
        codes = torch.cat([nearest(part, centres) for part in points.split(4096)])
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
