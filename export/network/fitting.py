"""The training loop: on the CPU's threads or on a GPU."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edge_export.run import Run
from edge_runtime.model.network import Layer, map_strides

from .checkpoint import State
from .design import Schedule
from .graph import Start
from .loss import Targets, detection_loss
from .mining import find_hard_places
from .module import Maps, TunedLayers
from .mosaics import Batch, BatchMaker, MosaicMaker
from .optimisers import make_optimisers, take_step
from .quantising import quantise

# On the CPU a batch is cut into fixed shards, each for one thread, so the result does not depend on how many there are.
SHARDS = 2
SHARD_PIXELS = 150_000  # more spread PyTorch's cost for each operation; fewer give more steps
GPU_MOSAICS = 96
AVERAGED = 0.05  # of the steps so far, over which the weights that are kept are averaged
MINING_STEPS = 300  # from one round to the next: fewer follow the mistakes more closely, and leave less time to learn
LAST_MINING = 0.93  # of the schedule
LARGEST_GRADIENT = 10.0
CHECKPOINT_SECONDS = 120


def pick_device() -> torch.device:
    """Return a CUDA GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def shard_mosaics(side: int) -> int:
    """Return how many mosaics of this side make a shard."""
    return max(round(SHARD_PIXELS / side**2), 3)


def real_maps(start: Start, batch: Batch, device: torch.device) -> Maps:
    """Return the frozen layers' maps as the real values that they stand for."""
    maps = {}
    for index, values in batch.maps.items():
        layer = start.frozen[index]
        scale, zero_point = (
            torch.tensor(part, dtype=torch.float32, device=device) for part in (layer.scale, layer.zero_point)
        )
        maps[index] = (
            (torch.as_tensor(values).to(device, non_blocking=True) - zero_point).mul_(scale).permute(0, 3, 1, 2)
        )
    return maps


def fit(batches: BatchMaker, schedule: Schedule, seconds: float | None, checkpoint: Path | None, run: Run) -> Start:
    """Return the start with its tuned layers trained. `seconds` replace the steps, and let Ctrl-C end it early."""
    start, device = batches.start, pick_device()
    is_gpu = device.type == "cuda"
    first_batch = real_maps(start, batches(16, run.random("network start")), torch.device("cpu"))
    module = TunedLayers(start, first_batch, is_gpu, run.seed).to(device)
    average = [part.detach().clone() for part in module.folded()]
    state = State(module, make_optimisers(module, schedule, run), average, batches.mosaics)
    state.load(checkpoint)
    began, saved = time.monotonic() - state.seconds, time.monotonic()

    def progress() -> float:
        state.seconds = time.monotonic() - began
        return state.step / schedule.steps if seconds is None else state.seconds / seconds

    def start_gradients() -> Iterator[list[Tensor]]:
        return (_on_gpu if is_gpu else _on_cpu)(
            module, BatchMaker(state.mosaics, start), schedule.focus, state.step, run
        )

    gradients, mining_steps = start_gradients(), MINING_STEPS * (4 if is_gpu else 1)
    try:
        for percent in run.progress(range(1, 101), "training the network"):
            while (done := progress()) < percent / 100:
                if schedule.mines and state.step % mining_steps == mining_steps // 2 and done < LAST_MINING:
                    draft = quantised(replace(start, tuned=module.float_layers(average)), batches.mosaics, 6, run)
                    places = find_hard_places(draft, batches.mosaics, state.step, run)
                    state.mosaics = replace(state.mosaics, hard_places=places)
                    gradients = start_gradients()
                folded = next(gradients)
                torch.nn.utils.clip_grad_norm_(module.parameters(), LARGEST_GRADIENT, foreach=True)
                take_step(state.optimisers, done)
                state.step += 1
                if folded:
                    torch._foreach_lerp_(average, folded, min((8 if is_gpu else 1) / (AVERAGED * state.step), 1))
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    saved = time.monotonic()
                    state.save(checkpoint)
    except KeyboardInterrupt:
        if seconds is None:
            raise
        run.say("Stopped early: finishing with the network as it is. Press Ctrl-C again to leave it out.")
    state.save(checkpoint)
    run.say(f"The network learned for {state.step:,} steps on the {'GPU' if is_gpu else 'CPU'}.")
    return replace(start, tuned=module.float_layers(average))


def quantised(start: Start, mosaics: MosaicMaker, count: int, run: Run) -> tuple[Layer, ...]:
    """Return all layers as int8, with ranges from `count` batches."""
    batches, device = BatchMaker(mosaics, start), pick_device()
    examples = run.map(lambda index: batches(8, run.random("network ranges", index)), range(count))
    return quantise(start, (real_maps(start, batch, device) for batch in examples))


def _loss(module: TunedLayers, outputs: list[Tensor], batch: Batch, focus: int) -> tuple[Tensor, Tensor]:
    strides = [
        stride
        for node, stride in zip(module.nodes, map_strides(module.nodes), strict=True)
        if node.operation == "output"
    ]
    targets = Targets(*(torch.as_tensor(part).to(outputs[0].device, non_blocking=True) for part in batch[1:]))
    return detection_loss(outputs, strides, targets, focus)


def _on_cpu(module: TunedLayers, batches: BatchMaker, focus: int, first: int, run: Run) -> Iterator[list[Tensor]]:
    """At each turn, leave a batch's gradients in the parameters, and yield the weights that gave them."""
    device, has_bfloat16 = torch.device("cpu"), torch.cpu.get_capabilities().get("avx512_bf16", False)

    def shard(work: tuple[list[Tensor], np.random.Generator]) -> tuple[tuple[Tensor, ...], float]:
        weights, batch = work[0], batches(shard_mosaics(batches.mosaics.side), work[1])
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            outputs = module(real_maps(batches.start, batch, device), module.with_weights(weights))
        loss, positives = _loss(module, outputs, batch, focus)
        return torch.autograd.grad(loss, weights), float(positives)

    for step in itertools.count(first):
        folded = module.folded()
        weights = [part.detach().requires_grad_() for part in folded]
        results = run.map(shard, [(weights, run.random("network", step, index)) for index in range(SHARDS)])
        total = list(results[0][0])
        for gradients, _ in results[1:]:
            torch._foreach_add_(total, gradients)
        torch._foreach_div_(total, max(sum(positives for _, positives in results), 4))
        torch.autograd.backward(folded, total)
        yield [part.detach() for part in folded]


class _Steps(Dataset[Batch]):
    def __init__(self, batches: BatchMaker, seed: int) -> None:
        self.batches, self.seed = batches, seed

    def __getitem__(self, step: int) -> Batch:
        return self.batches(GPU_MOSAICS, np.random.default_rng([self.seed, step]))


def _on_gpu(module: TunedLayers, batches: BatchMaker, focus: int, first: int, run: Run) -> Iterator[list[Tensor]]:
    """The same in bfloat16, with batch norms. Processes make the batches, and weights are yielded every eighth turn."""
    device = torch.device("cuda")
    steps = _Steps(batches, run.seed)
    loader = DataLoader(
        steps, None, sampler=itertools.count(first), num_workers=max(run.threads - 1, 1), pin_memory=True
    )
    for step, batch in enumerate(loader):
        with torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(including_emulation=False)):
            outputs = module(real_maps(batches.start, batch, device))
        loss, positives = _loss(module, outputs, batch, focus)
        (loss / positives.clamp(min=4)).backward()
        with torch.no_grad():
            folded = module.folded() if step % 8 == 0 else []
        yield folded
