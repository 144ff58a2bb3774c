"""MDHANet's op, training step, memory and prediction beside the literal float32 model, on the device present."""

import argparse
import statistics
import time
from functools import partial
from unittest import mock

import torch
import torch.nn.functional as F

from hsizoo.layers import hog, hog_sort
from hsizoo.models.mdhanet import MDHANet
from hsizoo.models.replay import WARM_UP, Replay
from tests.reference import mdhanet as literal

CUDA = torch.cuda.is_available()
DEVICE = torch.device("cuda" if CUDA else "cpu")
COMPONENTS = CLASSES = 16
PAPER_PATCHES = 200 * 1031  # 200 epochs of Indian Pines at 10%


def timed(run, warm_up=1):
    """Seconds spent warming up, and the median seconds of a call."""
    seconds = []
    for _ in range(warm_up + (20 if CUDA else 3)):
        start = time.perf_counter()
        run()
        if CUDA:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return sum(seconds[:warm_up]), statistics.median(seconds[warm_up:])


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

        return 1e3 * timed(run)[1]

    ours = seconds(op, hog_sort, torch.channels_last)
    plain = seconds(partial(literal.sort_windows, size=5), literal.global_order, torch.contiguous_format)
    report("hog_sort, against the literal form", plain, ours, "ms")
    if hog.runs_triton(DEVICE):
        with mock.patch.object(hog, "runs_triton", return_value=False):
            report("hog_sort, against its PyTorch form", seconds(op, hog_sort, torch.channels_last), ours, "ms")


def train(model, optimizer, loss, batch, replay):
    """Warm-up seconds, seconds a step, and peak bytes (on a CPU, the bytes saved for backward)."""

    def step(samples):
        optimizer.zero_grad()
        loss(samples).backward()
        optimizer.step()

    samples = torch.arange(batch, device=DEVICE)
    if CUDA:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    run = partial(Replay(step, optimizer) if replay else step, samples)
    times = timed(run, WARM_UP + 1 if CUDA else 1)
    return *times, torch.cuda.max_memory_allocated() if CUDA else literal.saved_bytes(model, loss, samples)


def steps(batch, patch, **settings):
    patches = torch.randn(batch, patch, patch, COMPONENTS, device=DEVICE)
    targets = torch.randint(CLASSES, (batch,), device=DEVICE)

    def plain():
        model, volumes = literal.MDHANet(COMPONENTS, CLASSES).to(DEVICE), patches.permute(0, 3, 1, 2).contiguous()
        optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
        return train(model, optimizer, lambda some: F.cross_entropy(model(volumes[some]), targets[some]), batch, False)

    def fast():
        model = MDHANet(COMPONENTS, CLASSES, patch, batch_size=batch, **settings).to(DEVICE)

        def loss(some):
            with model.autocast():
                return model.loss(patches[some], targets[some])[0]

        return train(model, model.recipe.make_optimizer(model.parameters()), loss, batch, CUDA)

    baseline, ours = plain(), fast()
    report(f"step at batch {batch}", 1e3 * baseline[1], 1e3 * ours[1], "ms")
    report("peak memory" if CUDA else "saved for backward", baseline[2] / 1e6, ours[2] / 1e6, "MB")
    if CUDA:
        totals = (warm_up + step * PAPER_PATCHES / batch for warm_up, step, _ in (baseline, ours))
        report("200 epochs' steps, with warm-up and compiling", *totals, "s")


@torch.no_grad()
def prediction(patch, **settings):
    plain = literal.MDHANet(COMPONENTS, CLASSES).to(DEVICE).eval()

    def per_pixel(batch):
        try:
            return timed(partial(plain, torch.randn(batch, COMPONENTS, patch, patch, device=DEVICE)))[1] / batch
        except torch.OutOfMemoryError:
            return float("inf")

    best, batch = min((per_pixel(n), n) for n in ((16, 64, 256, 1024) if CUDA else (1, 2, 4, 16)))
    model = MDHANet(COMPONENTS, CLASSES, patch, **settings).to(DEVICE).eval()
    wanted = torch.ones((32, 32) if CUDA else (4, 8), dtype=torch.bool, device=DEVICE)
    tile = torch.randn(*(size + patch - 1 for size in wanted.shape), COMPONENTS, device=DEVICE)
    warm_up, seconds = timed(partial(model.score_tile, tile, wanted))
    report(f"a pixel's prediction (literal: batch {batch})", 1e6 * best, 1e6 * seconds / wanted.numel(), "us")
    if CUDA:
        print(f"its first call, with any compiling: {warm_up:.1f} s")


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
    for torch_compile in (False, True) if CUDA else (False,):
        if torch_compile:
            print("with model.torch_compile=true")
        settings = {"torch_compile": torch_compile, "mixed_precision": not args.float32}
        prediction(args.patch, **settings)
        steps(args.batch, args.patch, **settings)


if __name__ == "__main__":
    main()
