"""Fitting a head, resumably. Only training and validation clips come here."""

import json
import math
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import cross_entropy

from kfds.arrays import Array
from kfds.errors import KfdsError
from kfds.progress_bar import progress_bar
from kfds.training.config import Config
from kfds.training.heads import Head
from kfds.training.run import save_tensors
from kfds.training.sequences import Sequences

MIN_SECONDS_BETWEEN_CHECKPOINTS = 2.0
# What a checkpoint calls each parameter's optimizer state.
STATE_NAMES = {
    "adamw": {"step": "steps", "exp_avg": "momentum{}", "exp_avg_sq": "square{}"},
    "sgd": {"momentum_buffer": "momentum{}"},
}


@dataclass
class History:
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0  # from 1
    best_loss: float = math.inf


@torch.inference_mode()
def scores_of(head: Head, sequences: Sequences, numbers: Array, batch_size: int) -> Tensor:
    """[len(numbers), classes], before softmax."""
    head.eval()
    batches = sequences.batches(numbers, batch_size, head.mean.device)
    return torch.cat([head(features).cpu() for _, features in batches])


@dataclass
class Fit:
    head: Head
    config: Config
    sequences: Sequences
    labels: Tensor  # by clip number
    train: Array
    val: Array
    checkpoint: Path

    def run(self, epochs: int, progress: bool) -> History:
        """Train for up to `epochs`, and leave the head as it was at its least validation loss."""
        config, head = self.config, self.head
        self.optimizer = _optimizer(head, config)
        self.history = History()
        self.best: dict[str, Tensor] = {}
        if self.checkpoint.exists():
            self._restore()
        elif config.standardize:
            batches = self.sequences.batches(self.train, config.batch_size, torch.device("cpu"))
            head.standardize_on(features for _, features in batches)
        history = self.history
        self.saved_at, self.saving_seconds = time.monotonic(), 0.0
        with progress_bar(epochs, "training", "epoch", progress, len(history.epochs)) as shown:
            while len(history.epochs) < epochs:
                if config.patience and len(history.epochs) - history.best_epoch >= config.patience:
                    break
                self._validate({"train_loss": self._train_epoch(len(history.epochs))})
                shown.set_postfix(history.epochs[-1], refresh=False)
                shown.update()
                if self._checkpoint_is_due():
                    self._save()
        if self.best:
            head.load_state_dict(self.best)
        return history

    def _train_epoch(self, epoch: int) -> float:
        config, head = self.config, self.head
        # Seeded per epoch, so that a resumed run continues exactly as it would have.
        rng = np.random.default_rng([config.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        rate = config.learning_rate
        if config.cosine:
            rate = rate * (1 + math.cos(math.pi * epoch / config.epochs)) / 2
        self.optimizer.param_groups[0]["lr"] = rate
        head.train()
        device, total = head.mean.device, 0.0
        order = rng.permutation(self.train)
        for numbers, features in self.sequences.batches(order, config.batch_size, device):
            truth = self.labels[numbers].to(device)
            loss = cross_entropy(head(features), truth, label_smoothing=config.label_smoothing)
            self.optimizer.zero_grad()
            torch.autograd.backward(loss)
            self.optimizer.step()
            total += loss.item() * len(numbers)
        if not math.isfinite(total):
            raise KfdsError(f"Training diverged in epoch {epoch + 1}: lower --learning-rate.")
        return total / len(order)

    def _validate(self, entry: dict[str, float]) -> None:
        history = self.history
        history.epochs.append(entry)
        if not len(self.val):
            history.best_epoch = len(history.epochs)
            return
        scores = scores_of(self.head, self.sequences, self.val, self.config.batch_size)
        truth = self.labels[self.val]
        entry["val_loss"] = cross_entropy(scores, truth).item()
        entry["val_accuracy"] = (scores.argmax(1) == truth).float().mean().item()
        if entry["val_loss"] < history.best_loss:
            history.best_loss, history.best_epoch = entry["val_loss"], len(history.epochs)
            self.best = {name: value.clone() for name, value in self.head.state_dict().items()}

    def _checkpoint_is_due(self) -> bool:
        """A head of a hundred million weights must not spend its time being saved."""
        pause = max(MIN_SECONDS_BETWEEN_CHECKPOINTS, 10 * self.saving_seconds)
        return time.monotonic() - self.saved_at >= pause

    def _save(self) -> None:
        started = time.monotonic()
        state = {
            slot.format(number): own[name]
            for number, own in self.optimizer.state_dict()["state"].items()
            for name, slot in STATE_NAMES[self.config.optimizer].items()
        }
        parts = {"head": self.head.state_dict(), "best": self.best, "state": state}
        tensors = {f"{part}/{name}": v for part, own in parts.items() for name, v in own.items()}
        save_tensors(self.checkpoint, tensors, {"history": json.dumps(asdict(self.history))})
        self.saved_at = time.monotonic()
        self.saving_seconds = self.saved_at - started

    def _restore(self) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        with safe_open(self.checkpoint, "pt") as file:
            self.history = History(**json.loads(file.metadata()["history"]))
            for key in file.keys():  # noqa: SIM118  # not a dict
                part, _, name = key.partition("/")
                parts[part][name] = file.get_tensor(key).clone()
        self.head.load_state_dict(parts["head"])
        self.best = parts["best"]
        saved, restored = parts["state"], self.optimizer.state_dict()
        slots = STATE_NAMES[self.config.optimizer].items()
        for number in restored["param_groups"][0]["params"] if saved else ():
            restored["state"][number] = {n: saved[slot.format(number)].clone() for n, slot in slots}
        self.optimizer.load_state_dict(restored)


def _optimizer(head: Head, config: Config) -> torch.optim.Optimizer:
    if config.optimizer == "sgd":
        return torch.optim.SGD(
            head.parameters(), momentum=config.momentum, weight_decay=config.weight_decay
        )
    fused = head.mean.device.type != "mps"
    return torch.optim.AdamW(head.parameters(), weight_decay=config.weight_decay, fused=fused)
