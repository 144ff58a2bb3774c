"""The same fit and map done the plain way: a literal network in a stock loop, and scikit-learn."""

import math
import warnings
from dataclasses import replace

import numpy as np
import torch
from sklearn.decomposition import PCA, FastICA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import optim
from torch.utils.data import DataLoader, RandomSampler, Subset, TensorDataset

from hsizoo.data.samples import Samples
from hsizoo.models.classical.linear import ICA_ITERATIONS
from hsizoo.models.reducer import Reducer
from tests.benchmarks.measure import CUDA, DEVICE, Laps, affordable, fit, gpu_megabytes, timed, typical
from tests.reference.plain import Patches, PlainModule, patch_scores

OPTIMIZERS = {kind.__name__.lower(): kind for kind in (optim.Adam, optim.AdamW, optim.NAdam, optim.RMSprop)}
WORKERS = 4 if CUDA else 0
MAP_BATCHES = (64, 512) if CUDA else (16, 256)


def affordable_batch(network, model, seconds):
    """The model's own batch size, unless a plain step on this CPU would take over twice `seconds`."""
    own, side = model.recipe.batch_size, 2 * model.margin + 1

    def step(size):
        patches = torch.rand(size, side, side, model.preprocess.channels)
        network.loss(patches, torch.zeros(size, dtype=torch.long)).backward()

    if CUDA:
        return own
    size = min(4, own)
    taken = timed(step, size)
    if taken * own / size > 2 * seconds > taken:  # a first call may be far slower than the next
        taken = timed(step, size)
    if 2 * size < (possible := size * seconds / taken) < own / 2:  # so may a small batch, for each patch
        size = int(possible / 2)
        possible = size * seconds / timed(step, size)
    return min(own, 2 ** int(math.log2(max(2 * possible, 2))))


def fit_rate(network, dataset, recipe, seconds):
    """Pixels a second within one long epoch, so that the loader's workers start once and are not timed."""
    draws = RandomSampler(dataset, num_samples=10**9)
    loader = DataLoader(dataset, recipe.batch_size, sampler=draws, num_workers=WORKERS)
    module = PlainModule(network.train(), OPTIMIZERS[recipe.optimizer], lr=recipe.lr, weight_decay=recipe.weight_decay)
    laps = Laps(seconds, lambda trainer: 4 if CUDA else 1, lambda batch: len(batch[0]))
    fit(module, loader, laps)
    return laps.rate


def map_rate(label, pixels, seconds, least=2):
    size, taken = affordable(label, least, pixels, seconds)
    return size / taken


def patch_rate(network, patches, finish, seconds):
    """At the better of two batch sizes. `finish` turns the network's outputs into labels."""
    rates = [0]
    for batch in MAP_BATCHES:

        def label(size, batch=batch):
            finish(patch_scores(network, Subset(patches, range(size)), batch).cpu())

        try:
            rates.append(map_rate(label, len(patches), seconds / 2, batch if CUDA else 2))
        except torch.OutOfMemoryError:
            if batch == MAP_BATCHES[0]:
                raise
        if rates[-1] * seconds < batch:  # not even this batch was filled
            break
    return max(rates)


def classifier(model):
    """For a model of the zoo's own, scikit-learn's usual choice: the random forest."""
    if not isinstance(model, Reducer):
        peers = {"lda": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01), "sam": NearestCentroid()}
        return peers.get(model.name, RandomForestClassifier(n_jobs=-1))
    settings = model.classifiers
    kinds = {"knn": KNeighborsClassifier(settings.neighbours), "svm": SVC(C=settings.svm_c)}
    return (kinds | {"tree": DecisionTreeClassifier()})[model.classifier]


def measure_network(network, model, batch, ground, seconds):
    """`model` is trained, and lends its preprocessing, its recipe and its choice of pixels."""
    reduces, train = isinstance(model, Reducer), ground.data.split.train
    train = model.choose_samples(train)
    patches = dataset = Patches(model, ground.cube, train)
    if model.margin == 0:
        dataset = TensorDataset(patches.padded[train.rows, train.cols])
    rate = fit_rate(network, dataset, replace(model.recipe, batch_size=batch), seconds)

    network.to(DEVICE).eval()
    head = reduces and classifier(model).fit(patch_scores(network, patches, 16).cpu().numpy(), train.targets)
    patches.pixels = Samples.of(np.zeros(ground.labels.shape, int))

    def finish(outputs):
        return head.predict(outputs.numpy()) if reduces else outputs.argmax(1)

    @torch.no_grad()
    def label_spectra(size):
        finish(network(patches.padded.flatten(0, 1)[:size].to(DEVICE)).cpu())

    if model.margin == 0:
        mapped = map_rate(label_spectra, len(patches), seconds)
    else:
        mapped = patch_rate(network, patches, finish, seconds)
    return {"fit": rate, "map": mapped, "gpu_mb": gpu_megabytes()}


def measure_pipeline(model, ground, seconds):
    """scikit-learn alone. Its scaler sees the same sample of the scene as the model's."""
    train, size = model.choose_samples(ground.data.split.train), getattr(model, "code_size", None)
    reducers = {"pca": PCA(size), "ica": FastICA(size, max_iter=ICA_ITERATIONS, random_state=0)}
    scaler, rest = MinMaxScaler(), make_pipeline(reducers.get(model.name), classifier(model))
    spectra = ground.cube.reshape(-1, ground.cube.shape[2])

    def learn():
        scaler.fit(ground.data.prepared.sample.spectra)
        rest.fit(scaler.transform(ground.cube[train.rows, train.cols]), train.targets)

    with warnings.catch_warnings(action="ignore"):  # FastICA does not settle
        taken = typical(learn, seconds)
    mapped = map_rate(lambda size: rest.predict(scaler.transform(spectra[:size])), len(spectra), seconds)
    return {"fit": len(train) / taken, "map": mapped}
