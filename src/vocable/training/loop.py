"""The one training loop: seeded, resumable, and on one process or several."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from vocable.nn.precision import has_fast_bfloat16
from vocable.training.checkpoints import load_checkpoint, save_checkpoint
from vocable.training.processes import average_gradients, rank, wait_for_all
from vocable.values.errors import VocableError

Batch = TypeVar("Batch")
_SAVE_SECONDS = 60
_LOG_STEPS = 20
_GROWTH = 1000  # of the loss over its first value. Clipped gradients can keep a lost run finite.
_DIVERGED = "training diverged: lower the learning rate, and choose another --out"


@dataclass(frozen=True)
class Schedule:
    """The learning rate rises over `warmup` steps, and falls in a line from `start` to `end` times its base."""

    steps: int
    warmup: int = 0
    start: float = 1.0
    end: float = 1.0
    decay: float = 1.0  # a further factor for each step

    def scale(self, step: int) -> float:
        line = self.start + (self.end - self.start) * step / self.steps
        return min(1, (step + 1) / (self.warmup + 1)) * line * self.decay**step


@dataclass(frozen=True)
class Update(Generic[Batch]):
    """One backward pass of a step. The sum of the terms that `losses` returns is minimised."""

    optimizers: Sequence[torch.optim.Optimizer]
    losses: Callable[[Batch], dict[str, Tensor]]
    clip: float = 1.0


class Task(Protocol[Batch]):
    @property
    def model(self) -> nn.Module:
        """Everything that a checkpoint must hold."""

    def batch(self, random: np.random.Generator, progress: float) -> Batch:
        """Draw from `random` and PyTorch's generator alone, so that a step depends only on its number.

        `progress` runs from 0 to 1 over the schedule.
        """

    def updates(self) -> Sequence[Update[Batch]]:
        """What each step does, in order: one update, or one for each side of an adversarial pair."""


def fit(task: Task[Batch], schedule: Schedule, folder: Path, device: torch.device, seed: int = 0) -> None:
    """Train until the schedule ends, going on from the checkpoint in `folder` if there is one."""
    task.model.to(device).train()
    updates = task.updates()
    optimizers = [optimizer for update in updates for optimizer in update.optimizers]
    checkpoint = folder / "checkpoint.safetensors"
    done = load_checkpoint(checkpoint, task.model, optimizers) if checkpoint.exists() else 0
    if done >= schedule.steps:
        return
    # Only now, because loading replaces the groups.
    rates = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    leads, saved, ceiling = rank() == 0, time.monotonic(), 0.0
    with ExitStack() as stack:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[loss]}"))
        progress = stack.enter_context(Progress(*columns, console=Console(stderr=True), disable=not leads))
        bar = progress.add_task(folder.name, total=schedule.steps, completed=done, loss="")
        log = stack.enter_context(SummaryWriter(str(folder), purge_step=done + 1, flush_secs=20)) if leads else None
        for step in range(done + 1, schedule.steps + 1):
            random = np.random.default_rng([seed, step, rank()])
            torch.manual_seed(int(random.integers(2**62)))
            for group, rate in rates:
                group["lr"] = rate * schedule.scale(step - 1)
            batch = task.batch(random, step / schedule.steps)
            terms = {name: value for update in updates for name, value in apply_update(update, batch, device).items()}
            loss = sum(terms.values())
            if loss > (ceiling := ceiling or _GROWTH * max(loss, 1)):
                raise VocableError(_DIVERGED)
            progress.update(bar, completed=step, loss=f"loss {loss:.3f}")
            last = step == schedule.steps
            if log and (last or step % _LOG_STEPS == 0):
                for name, value in terms.items():
                    log.add_scalar(name, value, step)
            if leads and (last or time.monotonic() - saved > _SAVE_SECONDS):
                save_checkpoint(checkpoint, step, task.model, optimizers)
                saved = time.monotonic()
    wait_for_all()


def check_stage_names(names: Sequence[str]) -> None:
    """A stage's name is also its checkpoint's folder."""
    if len(set(names)) < len(names):
        raise ValueError("each stage or round needs its own name")


def stage_seed(seed: int, number: int) -> int:
    return int(np.random.default_rng([seed, number]).integers(2**31))


def apply_update(update: Update[Batch], batch: Batch, device: torch.device) -> dict[str, float]:
    parameters = [p for optimizer in update.optimizers for group in optimizer.param_groups for p in group["params"]]
    with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
        terms = update.losses(batch)
    torch.stack([term.float() for term in terms.values()]).sum().backward(inputs=parameters)
    average_gradients(parameters)
    if not nn.utils.clip_grad_norm_(parameters, update.clip).isfinite():
        raise VocableError(_DIVERGED)
    for optimizer in update.optimizers:
        optimizer.step()
        optimizer.zero_grad()
    return {name: term.item() for name, term in terms.items()}
