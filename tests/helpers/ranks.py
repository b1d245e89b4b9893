"""What each rank of a distributed run does. Other processes import these functions by name."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
from torch.utils.data import DataLoader

import kfds
from helpers.processes import free_port

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
SECONDS = 120


def in_new_processes(function, arguments, environments):
    """What `function(*arguments)` returns in a process for each environment, all running at once.

    They are forks of a server that has done nothing but import torch, which takes most of the time.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", __name__])
    pools = [ProcessPoolExecutor(1, context) for _ in environments]
    try:
        calls = [
            pool.submit(_as_a_program, function, arguments, environment)
            for pool, environment in zip(pools, environments, strict=True)
        ]
        return [call.result(SECONDS) for call in calls]
    finally:
        for pool in pools:
            for process in pool._processes.values():
                process.kill()
            pool.shutdown()


def _as_a_program(function, arguments, environment):
    multiprocessing.set_start_method(None, force=True)  # the system's own, for DataLoaders
    os.environ.update(LOOPBACK | environment)
    return function(*arguments)


def on_two_ranks(function, dataset):
    """As torchrun would start them."""
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    ranks = [group | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    return in_new_processes(function, [dataset], ranks)


def train_and_test(dataset):
    """The keys of two epochs of training, and of the test split."""
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
    stream = kfds.stream(dataset, "train", shuffle=True, frames=2)
    loader = DataLoader(stream, 2, num_workers=2, persistent_workers=True)
    epochs = [[], []]
    for keys in epochs:
        for batch in loader:
            model(batch["frames"].float().mean((1, 2, 3))).sum().backward()  # waits for each rank
            keys += batch["key"]
    tested = [sample["key"] for sample in kfds.stream(dataset, "test")]
    torch.distributed.destroy_process_group()
    return *epochs, tested


def read_under_accelerate(dataset):
    """For each way to make a loader: the numbers of this rank's clips, or the refusal."""
    from accelerate import Accelerator

    early = kfds.stream(dataset, frames=1)
    accelerator, seen = Accelerator(cpu=True), {}
    keys = early.dataset.manifest.column("key")

    def numbers(samples):
        return torch.tensor([keys.index(sample["key"]) for sample in samples])

    def loader(**options):
        return DataLoader(kfds.stream(dataset, frames=1, **options), 2, collate_fn=numbers)

    for name, batches in {
        "early": lambda: accelerator.prepare(DataLoader(early, 2, collate_fn=numbers)),
        "unsaid": lambda: accelerator.prepare(loader()),
        "prepared": lambda: accelerator.prepare(loader(world_size=1)),
        "shuffled": lambda: accelerator.prepare(loader(world_size=1, shuffle=True)),
        "unprepared": lambda: loader(world_size=accelerator.num_processes),
    }.items():
        try:
            seen[name] = torch.cat(list(batches())).tolist()
        except kfds.InputError as error:
            seen[name] = str(error)
    return seen


def hand_a_stream_to_two_ranks(dataset, folder, start_method):
    """Each rank writes the keys that it got to a file in `folder`."""
    arguments = kfds.stream(dataset, shuffle=True, frames=1), folder
    torch.multiprocessing.start_processes(_read_given, arguments, 2, start_method=start_method)


def _read_given(rank, stream, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    if rank == 1:
        torch.distributed.barrier()  # so it begins only when rank 0 has made its pass
    keys = [sample["key"] for sample in DataLoader(stream, None)]
    if rank == 0:
        torch.distributed.barrier()
    (folder / f"rank{rank}").write_text(" ".join(keys))
