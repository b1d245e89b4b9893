"""torch.optim's AdamW and SGD steps without torch.optim.

Its classes import torch's compiler, which takes a quarter of a whole run on cached features.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from kfds.training.config import Config


class Optimizer:
    def __init__(self, parameters: Iterable[Tensor], config: Config) -> None:
        self.parameters, self.config = list(parameters), config
        slots = ("momentum", "square") if config.optimizer == "adamw" else ("momentum",)
        # All that a checkpoint must hold.
        self.state = {"steps": torch.zeros((), device=self.parameters[0].device)} | {
            f"{slot}{number}": torch.zeros_like(parameter)
            for slot in slots
            for number, parameter in enumerate(self.parameters)
        }

    @torch.no_grad()
    def step(self, loss_gradients: Iterable[Tensor], rate: float) -> None:
        config, gradients = self.config, [gradient.contiguous() for gradient in loss_gradients]
        self.state["steps"] += 1
        if config.optimizer == "sgd":
            each = zip(self.parameters, gradients, self._slot("momentum"), strict=True)
            for parameter, gradient, momentum in each:
                momentum.mul_(config.momentum).add_(gradient).add_(
                    parameter, alpha=config.weight_decay
                )
                parameter.sub_(momentum, alpha=rate)
            return
        torch._fused_adamw_(
            self.parameters,
            gradients,
            self._slot("momentum"),
            self._slot("square"),
            [],
            [self.state["steps"]] * len(gradients),
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=config.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def _slot(self, name: str) -> list[Tensor]:
        return [self.state[f"{name}{number}"] for number in range(len(self.parameters))]
