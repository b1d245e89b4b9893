"""The trainable part of each model: features [B, T, C] or [B, T, C, H, W] -> class scores."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from kfds.training.config import Config

CONV_KERNEL = 7
# Standardized features are scaled to about this length, whatever their number, so that one
# learning rate suits every backbone and an LSTM's gates do not saturate at the first step.
FEATURE_NORM = 9


class Head(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, config: Config, shape: Sequence[int], num_classes: int) -> None:
        """`shape` is that of one step: (C,) or (C, H, W)."""
        super().__init__()
        self.readout, self.differences = config.readout, config.differences
        per_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("scale", torch.ones(per_channel))
        self.input_dropout = nn.Dropout(config.input_dropout)
        self.recurrent, width = RECURRENT[config.model](shape, config.hidden)
        layers: list[nn.Module] = [nn.Dropout(config.dropout if config.hidden else 0)]
        if config.dense:
            layers += [nn.Linear(width, config.dense), nn.ReLU(), nn.Dropout(config.dropout)]
        self.classifier = nn.Sequential(*layers, nn.Linear(config.dense or width, num_classes))
        shortcut_width = shape[0] * (3 if config.differences else 1)
        self.shortcut = nn.Linear(shortcut_width, num_classes) if config.shortcut else None
        self.gain = FEATURE_NORM / math.sqrt(math.prod(shape))

    def start_from(self, shares: Tensor) -> None:
        """Begin by giving each class its share of the clips, which may be tiny, and not a half."""
        last = self.classifier[-1]
        assert isinstance(last, nn.Linear)
        last.bias.data.copy_(shares.logit(eps=1e-4))

    def standardize_on(self, batches: Iterable[Tensor]) -> None:
        """Give each channel of these (training) features zero mean and about equal variance."""
        count = 0
        sums = torch.zeros(2, len(self.mean), dtype=torch.float64)
        for batch in batches:
            values = batch.movedim(2, -1).flatten(0, -2).cpu().double()
            count += len(values)
            sums += torch.stack([values.sum(0), values.square().sum(0)])
        mean, mean_square = sums / count
        spread = (mean_square - mean.square()).clamp(min=0).sqrt()
        self.mean.copy_(mean.float().view_as(self.mean))
        # The floor keeps channels that hardly vary in training from exploding on other clips.
        spread += 0.1 * spread.mean() + 1e-6
        self.scale.copy_((spread / self.gain).float().view_as(self.scale))

    def forward(self, features: Tensor) -> Tensor:
        standard = (features - self.mean) / self.scale
        features = self.input_dropout(standard)
        states = self.recurrent(features)
        summary = states.mean(1) if self.readout == "mean" else states[:, -1]
        scores: Tensor = self.classifier(summary.flatten(1))
        if self.shortcut is None:
            return scores
        overview = [features.mean(1)]
        if self.differences:
            change = standard[:, -1] - standard[:, 0]
            overview += [self.input_dropout(change), self.input_dropout(change.abs())]
        direct: Tensor = self.shortcut(torch.cat(overview, dim=1))
        return scores + direct


class Lstm(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, features: Tensor) -> Tensor:
        states: Tensor = self.lstm(features)[0]
        return states


class PeepholeLstm(nn.Module):
    """Equations 6 and 7 of the action template paper: they differ only in the two linear maps."""

    def __init__(
        self,
        from_input: nn.Module,
        from_state: nn.Module,
        state_shape: Sequence[int],
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.from_input, self.from_state, self.activation = from_input, from_state, activation
        self.peepholes = nn.Parameter(torch.zeros(3, *state_shape))

    def forward(self, features: Tensor) -> Tensor:
        driven = self.from_input(features.flatten(0, 1)).unflatten(0, features.shape[:2])
        state = cell = features.new_zeros(len(features), *self.peepholes.shape[1:])
        states = []
        for step in driven.unbind(1):
            enter, forget, candidate, show = (step + self.from_state(state)).chunk(4, dim=1)
            enter = torch.sigmoid(enter + self.peepholes[0] * cell)
            forget = torch.sigmoid(forget + self.peepholes[1] * cell)
            cell = forget * cell + enter * self.activation(candidate)
            state = torch.sigmoid(show + self.peepholes[2] * cell) * self.activation(cell)
            states.append(state)
        return torch.stack(states, dim=1)


def _dense_lstm(shape: Sequence[int], hidden: int) -> tuple[nn.Module, int]:
    from_input = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 4 * hidden))
    from_state = nn.Linear(hidden, 4 * hidden, bias=False)
    return PeepholeLstm(from_input, from_state, [hidden], torch.relu), hidden


def _conv_lstm(shape: Sequence[int], hidden: int) -> tuple[nn.Module, int]:
    padding = CONV_KERNEL // 2
    from_input = nn.Conv2d(shape[0], 4 * hidden, CONV_KERNEL, padding=padding)
    from_state = nn.Conv2d(hidden, 4 * hidden, CONV_KERNEL, padding=padding, bias=False)
    state_shape = [hidden, *shape[1:]]
    return PeepholeLstm(from_input, from_state, state_shape, torch.tanh), math.prod(state_shape)


# Each gives a module from [B, T, ...] to states [B, T, ...], and the size of one state.
RECURRENT: dict[str, Callable[[Sequence[int], int], tuple[nn.Module, int]]] = {
    "resnet-lstm": lambda shape, hidden: (Lstm(shape[0], hidden), hidden),
    "vgg-lstm": _dense_lstm,
    "vgg-convlstm": _conv_lstm,
    "linear": lambda shape, hidden: (nn.Identity(), shape[0]),
}
