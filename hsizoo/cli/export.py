"""Write a checkpoint as ONNX: raw patches in, class ids and probabilities out.

  hsizoo export checkpoint=model.safetensors output=model.onnx

The file appears only if onnxruntime gives the same answers as the model. Its metadata holds the classes, the
wavelengths and the rules for borders and missing data.
"""

from hsizoo.checkpoint.sources import local_file
from hsizoo.cli.launch import Settings, launch
from hsizoo.io.write.outputs import checked_output


def main(arguments: list[str]) -> None:
    launch("export", job, arguments, __doc__, ["output"])


def job(settings: Settings) -> None:
    output = checked_output(settings["output"], [".onnx"], [local_file(settings["checkpoint"])], settings["overwrite"])

    from hsizoo.checkpoint.export import export_onnx
    from hsizoo.checkpoint.weights import load

    model = load(settings["checkpoint"])
    difference = export_onnx(model, output)
    side = 2 * model.margin + 1
    print(
        f"Wrote {output}, for patches of {side} x {side} x {model.preprocess.bands} raw values. "
        f"In onnxruntime its probabilities were within {difference:.1e} of the model's."
    )
    if model.holds_training_spectra:
        print("Like the checkpoint, it holds training spectra.")
