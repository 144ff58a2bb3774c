"""MDHANet's sorting op and its memory in training, beside the literal float32 model, on the device at hand."""

import argparse
from functools import partial
from unittest import mock

import torch

from hsizoo.engine.fast.replay import WARM_UP, Replay
from hsizoo.kernels import hog
from hsizoo.layers import hog_sort
from hsizoo.models.mdhanet import MDHANet
from tests.benchmarks.literal import MultiScale
from tests.benchmarks.measure import CUDA, DEVICE, free_memory, typical
from tests.reference import mdhanet as literal

COMPONENTS = CLASSES = 16


def report(what, baseline, ours, unit):
    print(f"{what:<46}{baseline:>10.1f}{ours:>10.1f} {unit:<4}{baseline / ours:>6.2f}x", flush=True)


def sorts(batch, patch):
    """Both sorts of one DHOGSA, forward and backward, on float32 maps in the layout that suits each form."""
    half, values = (torch.randn(8 * batch, c, patch, patch, device=DEVICE) for c in (80, 160))

    def op(x):
        found = hog_sort(x, 5)
        return found.sort(x), found.histograms

    def seconds(sort_windows, global_order, layout):
        x, v = (part.clone(memory_format=layout) for part in (half, values))

        def run():
            outputs = sort_windows(x.requires_grad_())
            torch.autograd.grad(outputs, x, outputs)
            global_order(v)

        run()
        return 1e3 * typical(run, 1)

    ours = seconds(op, hog_sort, torch.channels_last)
    plain = seconds(partial(literal.sort_windows, size=5), literal.global_order, torch.contiguous_format)
    report("hog_sort, against the literal form", plain, ours, "ms")
    if hog.runs_triton(torch.device(DEVICE)):
        with mock.patch.object(hog, "runs_triton", return_value=False):
            report("hog_sort, against its PyTorch form", seconds(op, hog_sort, torch.channels_last), ours, "ms")


def training_bytes(network, optimizer, loss, samples, replay):
    """All that a GPU must have free for the steps. On a CPU, the activations saved for backward."""
    if not CUDA:
        return literal.saved_bytes(network, loss, samples)

    def step(some):
        optimizer.zero_grad()
        loss(some).backward()
        optimizer.step()

    free_memory()
    advance = Replay(step, optimizer) if replay else step
    for _ in range(WARM_UP + 2):
        advance(samples)
    return torch.cuda.max_memory_reserved()


def memory(batch, patch, **settings):
    patches = torch.randn(batch, patch, patch, COMPONENTS, device=DEVICE)
    targets, samples = torch.randint(CLASSES, (batch,), device=DEVICE), torch.arange(batch, device=DEVICE)
    model = MDHANet(COMPONENTS, CLASSES, patch, batch_size=batch, **settings)

    def plain():
        network = MultiScale(model).to(DEVICE)
        optimizer = torch.optim.AdamW(network.parameters())
        return training_bytes(network, optimizer, lambda some: network.loss(patches[some], targets), samples, False)

    def loss(some):
        with model.autocast():
            return model.loss(patches[some], targets)[0]

    baseline = plain()
    ours = training_bytes(model.to(DEVICE), model.recipe.make_optimizer(model.parameters()), loss, samples, True)
    report(f"{'peak reserved' if CUDA else 'saved for backward'} at batch {batch}", baseline / 1e6, ours / 1e6, "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64 if CUDA else 8)
    parser.add_argument("--patch", type=int, default=19)
    parser.add_argument("--float32", action="store_true", help="turn mixed precision off")
    args = parser.parse_args()
    torch.manual_seed(0)
    print(torch.cuda.get_device_name() if CUDA else f"CPU, {torch.get_num_threads()} threads")
    print(f"{f'patch {args.patch}':<46}{'baseline':>10}{'hsizoo':>10}")
    sorts(args.batch, args.patch)
    memory(args.batch, args.patch, mixed_precision=not args.float32)


if __name__ == "__main__":
    main()
