"""The published networks beside their literal float32 forms: `python -m tests.benchmarks.baselines [name ...]`.

Both get ready-made random inputs of Indian Pines' shape, so only the networks are compared.
"""

import copy
import sys
import time

import torch

import hsizoo
from tests.reference.baselines import LITERAL

BANDS, CLASSES, SIDE = 200, 16, 145
ROWS = {"cacftnet": 6, "spectralformer": 2, "lite_hcnet": 8, "lssan": 16}  # of the scene, where all would be slow


def best(*runs, seconds=1.5):
    """The shortest time of each, taking turns."""
    times, end = [[] for _ in runs], time.perf_counter() + seconds
    while len(times[0]) < 2 or time.perf_counter() < end:
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def training(model, literal, patches):
    """Milliseconds a step, literal and ours."""
    targets = torch.arange(len(patches)) % CLASSES
    ours = model.recipe.make_optimizer(model.parameters())
    plain = type(ours)(literal.parameters(), lr=model.recipe.lr, weight_decay=model.recipe.weight_decay)

    def step(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def our_loss():
        with model.autocast():
            return model.loss(patches, targets)[0]

    steps = best(lambda: step(plain, literal.loss(patches, targets)), lambda: step(ours, our_loss()))
    return [1e3 * seconds for seconds in steps]


@torch.no_grad()
def prediction(model, literal, patches):
    """Microseconds a pixel, literal (at the better of two batch sizes) and ours."""
    wanted = torch.ones(ROWS.get(model.name, SIDE), SIDE, dtype=torch.bool)
    values = torch.rand(*(side + 2 * model.margin for side in wanted.shape), patches.shape[3])
    few, many = patches[:16], patches[:16].repeat(8, 1, 1, 1)
    model.eval(), literal.eval()
    small, large, ours = best(lambda: literal(few), lambda: literal(many), lambda: model.score_tile(values, wanted))
    return 1e6 * min(small / len(few), large / len(many)), 1e6 * ours / wanted.numel()


def main():
    print(f"{'':15}{'step, ms: literal':>18}{'ours':>8}{'':7}{'pixel, µs: literal':>20}{'ours':>8}")
    for name in sys.argv[1:] or LITERAL:
        torch.manual_seed(0)
        model = hsizoo.create_model(name, BANDS, CLASSES)
        literal = LITERAL[name](copy.deepcopy(model))
        patches = torch.rand(model.recipe.batch_size, model.patch, model.patch, model.preprocess.channels)
        (a, b), (c, d) = training(model, literal, patches), prediction(model, literal, patches)
        print(f"{name:15}{a:18.1f}{b:8.1f}{a / b:6.1f}x{c:20.1f}{d:8.1f}{c / d:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
