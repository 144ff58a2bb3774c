"""A whole training step replayed as a CUDA graph."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hsizoo.engine.compat import clear_cublas_workspaces

WARM_UP = 3


class Replay:
    """Calls `step(batches)`, which must not wait for the device, and must leave its results in place.

    The first calls with each size of batches run eagerly. They are the warm-up that capture needs, and also real
    training steps; capture itself runs nothing. So no step is added, and there is no state to put back.
    """

    def __init__(self, step: Callable[[Sequence[Tensor]], None], optimizer: torch.optim.Optimizer) -> None:
        self.step = step
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()  # the graphs never overlap or read each other's memory
        self.calls: Counter[tuple[int, ...]] = Counter()
        self.graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        for group in optimizer.param_groups:
            # A Python number would be frozen into the graph. Schedulers update a tensor in place.
            device = group["params"][0].device
            group.update(lr=torch.tensor(float(group["lr"]), device=device), capturable=True)
        for weight, state in optimizer.state.items():  # a fit that began without graphs counted its steps on the CPU
            state.update({key: value.to(weight.device) for key, value in state.items()})

    def __call__(self, batches: Sequence[Tensor]) -> None:
        sizes = tuple(map(len, batches))
        self.calls[sizes] += 1
        if self.calls[sizes] <= WARM_UP:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*capturable=True")  # about running uncaptured
                self.step(batches)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if sizes not in self.graphs:
            graph, slots = self.graphs[sizes] = torch.cuda.CUDAGraph(), [batch.clone() for batch in batches]
            # Around the capture, so that cuBLAS takes its workspace from the graph's pool. Any other is freed
            # whenever a Trainer of this process starts or ends.
            clear_cublas_workspaces()
            # thread_local: other fits may be waiting for their own streams meanwhile.
            with torch.cuda.graph(graph, pool=self.pool, stream=self.stream, capture_error_mode="thread_local"):
                self.step(slots)
            clear_cublas_workspaces()
        graph, slots = self.graphs[sizes]
        for slot, batch in zip(slots, batches, strict=True):
            slot.copy_(batch)
        graph.replay()
