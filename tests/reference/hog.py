"""`hog_sort` pixel by pixel, in Python floats."""

import itertools
import math

import torch

SOBEL_X = ((-1, 0, 1), (-2, 0, 2), (-1, 0, 1))


def gradient(image, row, col):
    """Magnitude and turn (Eqs. 13-14) at one pixel of a list of rows."""

    def at(i, j):
        r, c = row + i - 1, col + j - 1
        return image[r][c] if 0 <= r < len(image) and 0 <= c < len(image[0]) else 0.0

    taps = [(i, j) for i in range(3) for j in range(3)]
    gx = math.fsum(SOBEL_X[i][j] * at(i, j) for i, j in taps if SOBEL_X[i][j]) + 0.0
    gy = math.fsum(SOBEL_X[j][i] * at(i, j) for i, j in taps if SOBEL_X[j][i]) + 0.0
    return math.sqrt(gx * gx + gy * gy + 1e-6), (math.atan2(gy, gx) + math.pi) / (2 * math.pi)


def hog_sort(x, window=None):
    images, _, rows, cols = x.shape
    grid = (math.ceil(rows / window), math.ceil(cols / window)) if window else (0, 0)
    scores = torch.zeros(images, rows, cols, dtype=torch.float64).numpy()
    histograms = torch.zeros(images, 9, *grid, dtype=torch.float64).numpy()
    order, inverse = torch.zeros(2, images, rows * cols, dtype=torch.int64).numpy()
    for n, channels in enumerate(x.tolist()):
        windows = {}
        for row, col in itertools.product(range(rows), range(cols)):
            cell = (row // window, col // window) if window else None
            windows.setdefault(cell, []).append(row * cols + col)
            for image in channels:
                magnitude, turn = gradient(image, row, col)
                if window:
                    sector = 0 if math.isnan(turn) else math.floor(9 * turn) % 9
                    scores[n, row, col] += magnitude * (sector + 1)
                    histograms[n, sector, *cell] += magnitude
                else:
                    scores[n, row, col] += magnitude * turn
        keys = [math.inf if math.isnan(s) else s if window else -s for s in scores[n].flat]
        for pixels in windows.values():
            for position, pixel in zip(pixels, sorted(pixels, key=keys.__getitem__), strict=True):
                order[n, position], inverse[n, pixel] = pixel, position
    return tuple(torch.from_numpy(array) for array in (scores, order, inverse, histograms))
