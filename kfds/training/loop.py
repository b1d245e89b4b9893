"""Fitting a head or a whole network, resumably. Only training and validation clips come here."""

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
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from kfds.common.arrays import Array
from kfds.common.progress_bar import progress_bar
from kfds.errors import KfdsError
from kfds.training.config import Config
from kfds.training.finetuning import Frames, Network, low_precision, sent, usual_rate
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
def scores_of(
    model: Head | Network, clips: Sequences | Frames, numbers: Array, batch_size: int
) -> Tensor:
    """[len(numbers), classes], before softmax."""
    model.eval()
    batches = clips.batches(numbers, batch_size, device_of(model))
    return torch.cat([model(batch) for _, batch in batches]).cpu()


def probabilities_of(scores: Tensor, config: Config) -> Array:
    return (scores.sigmoid() if config.several_labels else scores.softmax(-1)).cpu().numpy()


def _loss(scores: Tensor, truth: Tensor, smoothing: float = 0) -> Tensor:
    if truth.ndim == 2:
        return binary_cross_entropy_with_logits(scores, truth.lerp(truth.mean(0), smoothing))
    return cross_entropy(scores, truth, label_smoothing=smoothing)


def device_of(model: Head | Network) -> torch.device:
    return next(model.parameters()).device


@dataclass
class Trainer:
    model: Head | Network
    config: Config
    clips: Sequences | Frames
    labels: Tensor  # by clip number: its class, or with several labels a 0 or 1 for each class
    train: Array
    val: Array
    checkpoint: Path

    def run(self, epochs: int, progress: bool) -> History:
        """Train for up to `epochs`, and leave the model as it was at its least validation loss."""
        config = self.config
        model = self.model
        self.optimizer = _optimizer(model, config)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.device = device_of(model)
        scaled = config.finetune and low_precision(self.device) == torch.float16
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=scaled)
        self.history = History()
        self.best: dict[str, Tensor] = {}
        if self.checkpoint.exists():
            self._restore()
        elif config.standardize:
            order = self.train
            if config.finetune:  # only the first batches are used, so they must be a fair sample
                order = np.random.default_rng(config.seed).permutation(self.train)
            batches = self.clips.batches(order, config.batch_size, self.device, config.seed)
            model.standardize_on(batch for _, batch in batches)
        history = self.history
        self.saved_at = time.monotonic()
        self.saving_seconds = 0.0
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
            model.load_state_dict(self.best)
        return history

    def _train_epoch(self, epoch: int) -> float:
        config = self.config
        model = self.model
        # Seeded per epoch, so that a resumed run continues exactly as it would have.
        rng = np.random.default_rng([config.seed, epoch])
        seed = int(rng.integers(2**62))
        torch.manual_seed(seed)
        decay = (1 + math.cos(math.pi * epoch / config.epochs)) / 2 if config.cosine else 1
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * decay
        model.train()
        order = rng.permutation(self.train)
        losses = []
        for numbers, clips in self.clips.batches(order, config.batch_size, self.device, seed):
            truth = sent(self.labels[numbers], self.device)
            loss = _loss(model(clips), truth, config.label_smoothing)
            self.optimizer.zero_grad()
            torch.autograd.backward(self.scaler.scale(loss))
            self.scaler.step(self.optimizer)
            self.scaler.update()
            losses.append(loss.detach() * len(numbers))  # reading it now would stall a GPU
        total = torch.stack(losses).sum().item()
        if not math.isfinite(total):
            raise KfdsError(f"Training diverged in epoch {epoch + 1}: lower --learning-rate.")
        return total / len(order)

    def _validate(self, entry: dict[str, float]) -> None:
        history = self.history
        history.epochs.append(entry)
        if not len(self.val):
            history.best_epoch = len(history.epochs)
            return
        scores = scores_of(self.model, self.clips, self.val, self.config.batch_size)
        truth = self.labels[self.val]
        entry["val_loss"] = _loss(scores, truth).item()
        likeliest = scores.argmax(1)
        hits = truth.gather(1, likeliest[:, None]) if truth.ndim == 2 else likeliest == truth
        entry["val_accuracy"] = hits.float().mean().item()
        if self.config.keeps_last or entry["val_loss"] < history.best_loss:
            history.best_loss = entry["val_loss"]
            history.best_epoch = len(history.epochs)
            self.best = {name: value.clone() for name, value in self.model.state_dict().items()}

    def _checkpoint_is_due(self) -> bool:
        """A head of a hundred million weights must not spend its time being saved."""
        pause = max(MIN_SECONDS_BETWEEN_CHECKPOINTS, 10 * self.saving_seconds)
        return time.monotonic() - self.saved_at >= pause

    def _save(self) -> None:
        started = time.monotonic()
        state = {
            slot.format(number): parameter_state[name]
            for number, parameter_state in self.optimizer.state_dict()["state"].items()
            for name, slot in STATE_NAMES[self.config.optimizer].items()
        }
        parts = {"head": self.model.state_dict(), "best": self.best, "state": state}
        tensors = {
            f"{part}/{name}": tensor for part in parts for name, tensor in parts[part].items()
        }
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
        self.model.load_state_dict(parts["head"])
        self.best = parts["best"]
        saved = parts["state"]
        restored = self.optimizer.state_dict()
        slots = STATE_NAMES[self.config.optimizer].items()
        weights = (weight for group in self.optimizer.param_groups for weight in group["params"])
        for number, weight in enumerate(weights):
            if f"momentum{number}" in saved:  # a backbone may have weights that it never uses
                state = {name: saved[slot.format(number)] for name, slot in slots}
                # Fused AdamW takes for granted that they are laid out in memory as the weights are.
                restored["state"][number] = {
                    name: value.clone() if name == "step" else torch.empty_like(weight).copy_(value)
                    for name, value in state.items()
                }
        self.optimizer.load_state_dict(restored)


def _optimizer(model: Head | Network, config: Config) -> torch.optim.Optimizer:
    head = model.head if isinstance(model, Network) else model
    groups = [{"params": head.parameters(), "lr": config.learning_rate}]
    if isinstance(model, Network):
        rate = config.backbone_rate or usual_rate(model.extractor)
        groups.append({"params": model.extractor.parameters(), "lr": rate})
    if config.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=config.momentum, weight_decay=config.weight_decay)
    fused = device_of(model).type != "mps"
    return torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=fused)
