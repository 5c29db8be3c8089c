"""Optimisers, as a recipe names them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from vocable.nn.precision import has_fast_bfloat16

# Each row is one odd quintic. In turn they lift singular values from 0.015 and up to within about 0.3 of 1.
_QUINTICS = [(4.0848, -6.8946, 2.9270), (3.9505, -6.3029, 2.6377), (3.7418, -5.5913, 2.3037), (2.8769, -3.1427, 1.2046)]


def orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations on [matrix, row, column], with no more rows than columns."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.bfloat16() if has_fast_bfloat16(x.device) else x
    for a, b, c in _QUINTICS:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum, scaled to share AdamW's learning rate.

    PyTorch's own Muon always works in bfloat16, which is ten times slower on processors that lack it.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    average = self.state[weight].setdefault("average", torch.zeros_like(weight))
                    average.lerp_(weight.grad, 1 - group["momentum"])
                    ahead = weight.grad.lerp(average, group["momentum"])
                    wide = (weight.T, ahead.T) if weight.shape[0] > weight.shape[1] else (weight, ahead)
                    by_shape[wide[0].shape].append(wide)
            for shape, members in by_shape.items():
                updates = orthogonalize(torch.stack([ahead for _, ahead in members]))
                for (weight, _), update in zip(members, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.add_(update, alpha=-group["lr"] * 0.2 * shape[1] ** 0.5)


@dataclass(frozen=True)
class OptimizerConfig:
    rate: float
    muon: bool = False  # for the weights of linear layers; Adam takes the rest
    weight_decay: float = 0.0  # also only for linear layers
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8

    def build(self, model: nn.Module) -> list[torch.optim.Optimizer]:
        matrices: list[Tensor] = [part.weight for part in model.modules() if isinstance(part, nn.Linear)]
        taken = set(map(id, matrices))
        rest = [parameter for parameter in model.parameters() if id(parameter) not in taken]
        adam = torch.optim.AdamW(rest, self.rate, self.betas, self.epsilon, weight_decay=0.0, fused=True)
        if self.muon and matrices:
            return [Muon(matrices, self.rate, self.weight_decay), adam]
        adam.add_param_group({"params": matrices, "weight_decay": self.weight_decay})
        return [adam]
