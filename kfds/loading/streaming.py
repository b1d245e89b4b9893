"""Samples in shard order, divided among ranks and workers by the manifest's rows.

Shards are uneven, so dividing whole shards, as stock WebDataset does, would give ranks different
numbers of samples and hang distributed training.
"""

import math
import os
import random
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from itertools import groupby, islice
from typing import Any

import numpy as np

from kfds.common.arrays import Array
from kfds.disk import locations
from kfds.errors import InputError, check_whole
from kfds.loading.dataset import Dataset
from kfds.loading.samples import LoadedSample
from kfds.loading.stored import Stored, fetch
from kfds.loading.transforms import Transform

MAX_WORKERS = 256
MAX_LOCAL_RANKS = 64  # that may have inherited one stream from a common parent
BUFFER_SAMPLES = 1000
BUFFER_BYTES = 256 << 20
MOST_PACKETS = 10  # that one frame of a stored MP4 needs


def stream(
    path: locations.Place,
    split: str | None = None,
    *,
    fold: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    frames: int | None = None,
    size: int | None = None,
    sampling: str = "center",
    stride: int | None = None,
    views: int | None = None,
    crops: int | None = None,
    background: float | None = None,
    transform: Transform | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> "Stream":
    """The samples of `Dataset`, read sequentially.

    With `shuffle`, every pass has a new order, and every rank gets the same number of samples:
    fewer than `world_size` clips are repeated to make it so. Without, each clip comes exactly
    once across the ranks.

    Args:
        path: The dataset's folder or URL.
        split: "train", "val", "test" or "unused"; None for every clip.
        fold: From 1; None for the first, or the one that it was built for.
        shuffle: Mix the order of the shards, and of the samples within a buffer.
        seed: For the shuffle and random sampling; the same on every rank.
        frames: Exactly this many keyframes, from equal parts; None for every keyframe.
        size: Scale and centre-crop to size × size.
        sampling: "center" or "random": which keyframe of each part, or where a run lies.
        stride: Take a run of `frames` keyframes, this far apart, instead of equal parts.
        views: For testing: this many samplings in time, as a first axis of the arrays.
        crops: For testing: this many squares along the longer side, for each view.
        background: Of the split "train", keep this share of the clips that are only background.
        transform: Applied to a sample's frames, as NumPy. They become a uint8 Video [T, 3, H, W]
            where they reach one of torchvision's.
        rank: By default torch.distributed's, else the environment's RANK.
        world_size: By default torch.distributed's, else the environment's WORLD_SIZE.
    """
    dataset = Dataset(
        path,
        split,
        fold=fold,
        frames=frames,
        size=size,
        sampling=sampling,
        stride=stride,
        views=views,
        crops=crops,
        background=background,
        transform=transform,
    )
    return Stream(dataset, shuffle, seed, rank, world_size)


def _for_torch(epochs: Any) -> Any:
    """Tell a DataLoader not to index a stream, and put `epochs` where its workers share them.

    A tensor goes to a child process as the same memory, and to any other pickle as a copy.
    """
    if not find_spec("torch"):
        return epochs
    import torch

    torch.utils.data.IterableDataset.register(Stream)
    return (epochs if torch.is_tensor(epochs) else torch.tensor(epochs)).share_memory_()


def _calling_loader() -> Any:
    """The DataLoader whose `__len__` has called the stream's, if one has. Torch does not say."""
    caller = sys._getframe(2)
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and caller.f_code is torch_data.DataLoader.__len__.__code__:
        return caller.f_locals["self"]
    return None


def _refuse_accelerate() -> None:
    """Accelerate may divide the stream again, and a stream cannot see whether it does."""
    state = sys.modules.get("accelerate.state")
    if state and state.is_initialized():
        raise InputError(
            "Under Accelerate, say who divides the stream among the ranks. If its loader goes "
            "through prepare, or a Trainer, pass world_size=1 to kfds.stream. If not, pass "
            "world_size=accelerator.num_processes."
        )


class Stream:
    def __init__(
        self, dataset: Dataset, shuffle: bool, seed: int, rank: int | None, world_size: int | None
    ) -> None:
        check_whole("seed", seed, 0)
        self.dataset, self.shuffle, self.seed = dataset, shuffle, seed
        self.class_names = dataset.class_names
        self.rank, self.world_size = rank, world_size
        self.group: tuple[int, int] | None = None
        self.reached: dict[str, Any] | None = None  # this process's state in its latest pass
        self.resumed: dict[str, Any] | None = None  # the state that its next pass starts from
        self._place()
        # Each worker's next epoch, in shared memory: workers are copies that may not last.
        self.epochs = _for_torch(np.zeros((MAX_LOCAL_RANKS, MAX_WORKERS), np.int64))
        shard_numbers = dataset.manifest.table["shard"].combine_chunks().dictionary_encode().indices
        self.shard_starts = np.flatnonzero(np.diff(np.asarray(shard_numbers)[dataset.rows])) + 1

    def set_epoch(self, epoch: int) -> None:
        """Fix the next pass's order, as when resuming. Otherwise passes count up from 0."""
        self._epochs_of_rank()[:] = epoch
        if self.reached and self.reached["epoch"] != epoch:
            self.reached = None
        if self.resumed and self.resumed["epoch"] != epoch:
            self.resumed = None

    def __len__(self) -> int:
        """This rank's samples in one pass.

        A DataLoader divides this by its batch size to get its own length, although each of its
        workers ends on a short batch. So a DataLoader is told of whole batches.
        """
        rank, world_size = self._place()
        numbers = np.array_split(self._order(0, world_size), world_size)[rank]
        loader = _calling_loader()
        if loader is None or loader.dataset is not self or not loader.batch_size:
            return len(numbers)
        shares = np.array_split(numbers, loader.num_workers or 1)
        rounded = math.floor if loader.drop_last else math.ceil
        return int(
            loader.batch_size * sum(rounded(len(share) / loader.batch_size) for share in shares)
        )

    def state_dict(self) -> dict[str, Any]:
        """How far this process has come. A StatefulDataLoader asks each of its workers."""
        return dict(self.resumed or self.reached or self._start())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass give what was left then, without reading the rest."""
        self.resumed = self._checked(state)

    def _checked(self, state: Mapping[str, Any]) -> dict[str, Any]:
        for name, expected in self._start().items():
            if name not in ("epoch", "taken") and state.get(name) != expected:
                raise InputError(
                    f"The state is of a stream with another {name}: {state.get(name)}, where this "
                    f"one has {expected}. "
                    "With workers, load it into a StatefulDataLoader. set_epoch begins a pass anew."
                )
        return dict(state)

    def _start(self) -> dict[str, Any]:
        """The state at the start of the next pass, with all that its order depends on."""
        torch_data = sys.modules.get("torch.utils.data")
        info = torch_data and torch_data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 0)
        dataset = self.dataset
        return {
            "epoch": int(self._epochs_of_rank()[worker]),
            "taken": 0,
            "dataset": f"{dataset.manifest.header.sha256[:16]} {dataset.split} {dataset.fold}",
            "seed": self.seed if self.shuffle else None,
            "number of frames": dataset.sampler.frames,
            "rank": list(self._place()),
            "worker": [worker, workers],
        }

    def __iter__(self) -> Iterator[LoadedSample]:
        self.reached = state = self._checked(self.resumed) if self.resumed else self._start()
        self.resumed = None
        epoch = state["epoch"]
        rank, world_size = state["rank"]
        worker, workers = state["worker"]
        workers = workers or 1
        # Together the workers advance every slot, so the next pass may have any number of them.
        self._epochs_of_rank()[worker::workers] = epoch + 1
        of_rank = np.array_split(self._order(epoch, world_size), world_size)[rank]
        numbers = np.array_split(of_rank, workers)[worker]
        places: Iterator[int] = iter(range(len(numbers)))
        if self.shuffle:
            rng = np.random.default_rng([self.seed, epoch, rank, worker])
            places = _shuffled(self._sizes(numbers), rng)
        left = np.delete(np.arange(len(numbers)), list(islice(places, state["taken"])))
        return self._samples(
            places, zip(left.tolist(), self._read(numbers[left], epoch), strict=True), state
        )

    def _samples(
        self, places: Iterator[int], read: Iterator[tuple[int, Stored]], state: dict[str, Any]
    ) -> Iterator[LoadedSample]:
        buffer: dict[int, Stored] = {}
        for place in places:
            while place not in buffer:
                buffer.update([next(read)])
            sample = self.dataset.sampler.sample(buffer.pop(place), len(self.dataset.class_names))
            state["taken"] += 1
            yield sample

    def _sizes(self, numbers: Array) -> Array:
        """About the most bytes that each sample holds, known without reading it."""
        table = self.dataset.manifest.table
        sampler = self.dataset.sampler
        sizes = np.asarray(table["size"])[numbers]
        if sampler.frames is None:
            return sizes
        keyframes = np.concatenate(
            [chunk.value_lengths() for chunk in table["frame_indices"].chunks]
        )
        return np.asarray(sizes * np.minimum(1, MOST_PACKETS * sampler.frames / keyframes[numbers]))

    def __getstate__(self) -> dict[str, Any]:
        self._place()  # notes the process group, which a spawned worker cannot ask
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, epochs=_for_torch(state["epochs"]))

    def __repr__(self) -> str:
        return f"<kfds.stream{', shuffled,' if self.shuffle else ''} of {self.dataset}>"

    def _epochs_of_rank(self) -> Array:
        return np.asarray(self.epochs[self._place()[0] % MAX_LOCAL_RANKS])

    def _place(self) -> tuple[int, int]:
        """(rank, world size), asked anew each time: the stream may be older than the group."""
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            self.group = distributed.get_rank(), distributed.get_world_size()
        rank, world_size = self.group or (
            int(os.environ.get("RANK", 0)),
            int(os.environ.get("WORLD_SIZE", 1)),
        )
        if self.world_size is not None:
            world_size = self.world_size
        elif world_size > 1:
            _refuse_accelerate()
        if self.rank is not None:
            rank = self.rank
        elif world_size == 1:
            rank = 0
        check_whole("world_size", world_size)
        check_whole("rank", rank, 0, world_size - 1)
        return rank, world_size

    def _order(self, epoch: int, world_size: int) -> Array:
        """Row numbers for all ranks together; every rank computes the same."""
        rows = self.dataset.rows
        if not self.shuffle or not len(rows):
            return rows
        rng = np.random.default_rng([self.seed, epoch])
        shards = np.split(rows, self.shard_starts)
        order = np.concatenate([shards[number] for number in rng.permutation(len(shards))])
        # Rolled, so that even within one shard a rank's share changes from epoch to epoch.
        order = np.roll(order, rng.integers(len(order)))
        return np.resize(order, math.ceil(len(order) / world_size) * world_size)

    def _read(self, numbers: Array, epoch: int) -> Iterator[Stored]:
        manifest = self.dataset.manifest
        sampler = self.dataset.sampler
        rows = (manifest[int(number)] for number in numbers)
        for shard, in_shard in groupby(rows, key=lambda row: row.shard or ""):
            manifest.check_unchanged()  # or the shard might be missing
            with locations.open_file(locations.join(manifest.folder, shard)) as file:
                manifest.check_unchanged()
                for row in in_shard:
                    rng = random.Random(f"{self.seed} {epoch} {row.key}")
                    yield fetch(manifest, row, sampler.positions(row, rng), file)


def _shuffled(sizes: Array, rng: np.random.Generator) -> Iterator[int]:
    """The order in which items of these sizes leave a buffer that they enter in turn."""
    buffer: list[int] = []
    held = 0
    for place, size in enumerate(sizes):
        buffer.append(place)
        held += size
        while len(buffer) > BUFFER_SAMPLES or (held > BUFFER_BYTES and buffer):
            taken = buffer.pop(rng.integers(len(buffer)))
            held -= sizes[taken]
            yield taken
    yield from (buffer[number] for number in rng.permutation(len(buffer)))
