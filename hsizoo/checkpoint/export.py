"""A trained method as an ONNX graph, with its preprocessing and its class ids inside."""

import copy
import json
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hsizoo import __version__
from hsizoo.checkpoint.training_info import describe
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import Predictor
from hsizoo.errors import InputError
from hsizoo.io.write import MapCoding
from hsizoo.io.write.atomic import staged
from hsizoo.layers.batch_norm import evaluating
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Standardise
from hsizoo.notices import disabled_warnings

TIE = 1e-6  # a KNN's or a tree's logits this close count as equal
PROBES = 16  # patches that the graph is checked on
# Sorting, voting and thresholds can turn a rounding error into another answer, but only for a rare patch.
MIN_AGREEMENT = 0.85

BORDERS = {
    "zeros": "Pad the scene by `margin` pixels of NaN.",
    "mirror": "Mirror the scene by `margin` pixels, repeating the edge pixel (numpy.pad's mode 'symmetric').",
}
NODATA = (
    "A pixel has no data if one of `used_bands` is NaN or infinite. As a patch's centre it gives `nodata_id` and "
    "NaN probabilities; elsewhere it is 0 after preprocessing. For hsizoo's own map, fill gaps before padding: "
    "`margin` times over, each pixel still empty takes, of the pixels with data that its eight neighbours are or "
    "have taken, the last in row order."
)


class PatchClassifier(nn.Module):
    """Raw patches (n, side, side, bands) -> class ids (n) and probabilities (n, classes)."""

    ids: Tensor

    def __init__(self, model: Method) -> None:
        super().__init__()
        self.model, self.nodata = model, MapCoding.of(model.legend).nodata
        self.register_buffer("ids", torch.tensor(model.legend.ids))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        values = self.model.preprocess(patches)
        valid = values.sum(-1, keepdim=True).isfinite()
        logits = self.model(values.where(valid, 0))
        centre = valid[:, self.model.margin, self.model.margin]
        # A tied vote goes to the first class, but onnxruntime's logarithms of equal shares may differ by a digit.
        best = logits >= logits.amax(1, keepdim=True) - (TIE if isinstance(self.model.head, Fitted) else 0)
        ids = self.ids.index_select(0, best.float().argmax(1))
        return ids.where(centre[:, 0], self.nodata), Predictor(self.model).probabilities(logits).where(
            centre, torch.nan
        )


def export_onnx(model: Method, path: str | Path) -> float:
    """Write the graph once onnxruntime agrees with the model, and return the largest difference of a probability."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Exporting needs an extra: pip install 'hsizoo[onnx]'.")
    metadata = _metadata(model)
    if (model.device.type, model.dtype) != ("cpu", torch.float32):
        model = copy.deepcopy(model).to("cpu", torch.float32)
    classifier, probes = PatchClassifier(model), _probes(model.preprocess, 2 * model.margin + 1)
    with evaluating(classifier), torch.no_grad():
        graph = _convert(classifier, probes[:3])
        graph.metadata_props.clear()
        graph.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
        with staged(Path(path).expanduser()) as file:
            _write(graph, file)
            return _compare(file, classifier, probes)


def _metadata(model: Method) -> dict[str, Any]:
    described = describe(model.info)
    return {
        "hsizoo": __version__,
        "method": model.name,
        **{key: described[key] for key in ("class_ids", "class_names", "wavelengths", "magnitude")},
        "used_bands": model.preprocess.used.nonzero()[:, 0].tolist(),
        "margin": model.margin,
        "border": model.border,
        "border_rule": BORDERS[model.border],
        "nodata_id": MapCoding.of(model.legend).nodata,
        "nodata_rule": NODATA,
        "holds_training_spectra": model.holds_training_spectra,
    }


def _probes(preprocess: Standardise, side: int) -> Tensor:
    """Raw patches that the preprocessing turns into values of its usual size, two of them with a gap."""
    steps = torch.diag(preprocess.scale.reciprocal().nan_to_num(posinf=0))
    origin = preprocess(preprocess.shift)
    inverse = torch.linalg.pinv(preprocess(preprocess.shift + steps) - origin, rtol=1e-5) @ steps
    random = torch.Generator().manual_seed(0)
    level, texture = (torch.rand(PROBES, n, n, len(origin), generator=random) for n in (1, side))
    patches = preprocess.shift + (0.7 * level + 0.3 * texture) @ inverse
    patches[-1, 0, 0] = patches[-2, side // 2, side // 2] = torch.nan
    return patches


def _convert(classifier: PatchClassifier, example: Tensor) -> Any:
    from hsizoo.checkpoint.onnx_ops import OPSET, TRANSLATIONS

    try:
        # The exporter's remarks are for those who write models for it.
        with disabled_warnings(), warnings.catch_warnings(action="ignore"):
            program = torch.export.export(classifier, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
            converted = torch.onnx.export(
                program,
                input_names=["patches"],
                output_names=["class_ids", "probabilities"],
                dynamic_shapes=[{0: "pixels"}],
                opset_version=OPSET,
                custom_translation_table=TRANSLATIONS,
                verbose=False,
            )
    except Exception as error:  # the tracer and the converter have many of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{classifier.model.name} cannot be exported: {cause}") from error
    assert converted is not None
    return converted.model


def _write(graph: Any, file: Path) -> None:
    import onnx_ir
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    # The exporter notes on each node the Python stack that made it, with this machine's paths.
    ClearMetadataAndDocStringPass()(graph)
    file.write_bytes(onnx_ir.to_proto(graph).SerializeToString())


def _compare(file: Path, classifier: PatchClassifier, probes: Tensor) -> float:
    import onnxruntime

    name = classifier.model.name
    try:
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        # Neither batch has the size that was traced.
        runs = [session.run(None, {"patches": some.numpy()}) for some in probes.tensor_split([1])]
    except Exception as error:  # its errors share no base
        raise InputError(f"onnxruntime cannot run the exported {name}, so nothing was written: {error}") from error
    ids, probabilities = map(np.concatenate, zip(*runs, strict=True))
    our_ids, ours = (output.numpy() for output in classifier(probes))
    agree = (ids == our_ids) & np.isclose(probabilities, ours, rtol=1e-2, atol=1e-6, equal_nan=True).all(1)
    if agree.mean() < MIN_AGREEMENT or (np.isnan(probabilities) != np.isnan(ours)).any():
        raise InputError(
            f"onnxruntime disagrees with {name} on {(~agree).sum()} of {len(agree)} patches, so nothing was written."
        )
    return float(np.nanmax(np.abs(probabilities - ours)))
