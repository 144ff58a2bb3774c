"""Upload a checkpoint to the Hugging Face Hub, with a model card.

  hsizoo push checkpoint=model.safetensors repo=user/name dry_run=true
  hsizoo push checkpoint=model.safetensors repo=user/name public=true license=cc-by-4.0

Log in first, with `hf auth login` or HF_TOKEN. Others then use it as checkpoint=hf://user/name.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hsizoo.checkpoint.header import Header, open_checkpoint
from hsizoo.checkpoint.sources import check_repository, upload
from hsizoo.cli.launch import Settings, launch
from hsizoo.errors import InputError, check_choice


def main(arguments: list[str]) -> None:
    launch("push", job, arguments, __doc__)


@contextmanager
def _shareable(source: str) -> Iterator[tuple[Header, bool]]:
    """The checkpoint, and whether it holds training spectra. Format 1 lists its labels, so it is saved anew."""
    with open_checkpoint(source) as header:
        from hsizoo.checkpoint.weights import read_model, save

        # Asked of the model, not of the metadata. Loading also shows that others will be able to.
        model = read_model(header)
        if header.metadata["format"] > 1:
            yield header, model.holds_training_spectra
            return
        training = header.metadata["training"]
        if isinstance(training.get("scene"), dict):
            training["scene"].pop("hash", None)  # it is the key to the hashes of the positions
        with TemporaryDirectory() as folder:
            save(model, Path(folder) / "anew", training)
            with open_checkpoint(Path(folder) / "anew") as anew:
                yield replace(anew, name=header.name), model.holds_training_spectra


def job(settings: Settings) -> None:
    repository = settings["repo"]
    check_repository(repository)
    for switch in ("public", "training_spectra", "replace", "dry_run"):
        check_choice(switch, settings[switch], (True, False))

    with _shareable(settings["checkpoint"]) as (header, spectra):
        from hsizoo.reports.inspect.checkpoint import model_card, reveals

        card = model_card(header, repository, spectra=spectra, licence=settings["license"])
        if settings["dry_run"]:
            print(card, end="")
            return
        if spectra and not settings["training_spectra"]:
            raise InputError(
                f"{header.name} holds spectra of its training pixels, which anyone with the file can read. "
                "Add training_spectra=true if you may share them."
            )
        public, commit = upload(header.path, card, repository, public=settings["public"], replace=settings["replace"])
    print(f"Uploaded to the {'public' if public else 'private'} repository {repository}. {reveals(header, spectra)}")
    if settings["public"] and not public:
        print("The repository was private already, and stays so until you change that in its settings.")
    print(f"This version is checkpoint=hf://{repository}@{commit}")
