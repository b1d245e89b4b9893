"""How busy the trainer keeps a stand-in for a GPU: a network that only sleeps, a time per frame."""

import argparse
import os
import tempfile
import time

import torch

import kfds
from kfds.training.extractor import Extractor

MODEL = {"backbone": "resnet18.a1_in1k", "epochs": 2, "progress": False}


class StandIn(torch.nn.Module):
    def __init__(self, seconds, spans):
        super().__init__()
        self.seconds = seconds
        self.note = spans.append
        self.weight = torch.nn.Parameter(torch.ones(1))

    def __deepcopy__(self, memo):
        return self

    def forward(self, frames):
        started = time.perf_counter()
        time.sleep(self.seconds * len(frames))
        self.note((started, time.perf_counter(), len(frames)))
        return frames[:, :4, 0].flatten(1) * self.weight


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--rates", nargs="+", type=int, default=[250, 500], help="frames a second")
    parser.add_argument("--image-size", type=int, default=224)
    options = parser.parse_args()
    made = Extractor.__init__
    for rate in options.rates:
        for finetune in (False, True):
            spans = []

            def standing_in(self, *given, rate=rate, spans=spans):
                made(self, *given)
                self.model = StandIn(1 / rate, spans)
                self.shape = (12,)

            Extractor.__init__ = standing_in
            Extractor.forward = forward
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["KFDS_DATA"] = scratch
                more = {"finetune": finetune, "image_size": options.image_size}
                kfds.train(options.dataset, out=f"{scratch}/run", **MODEL, **more)
            seconds = spans[-1][1] - spans[0][0]
            busy = sum(end - start for start, end, _ in spans) / seconds
            print(
                f"{'fine-tuning' if finetune else 'frozen'}, {rate} frames a second: busy "
                f"{busy:.0%} of {seconds:.1f} s, at {sum(n for *_, n in spans) / seconds:.0f}"
            )


def forward(self, frames, real=Extractor.forward):
    """Normalizing is the GPU's work too."""
    return self.model(frames) if isinstance(self.model, StandIn) else real(self, frames)


if __name__ == "__main__":
    main()
