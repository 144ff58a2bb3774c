"""Upload a checkpoint to the Hugging Face Hub, with a model card.

  hsizoo push checkpoint=model.safetensors repo=user/name dry_run=true
  hsizoo push checkpoint=model.safetensors repo=user/name public=true license=cc-by-4.0

Log in first, with `hf auth login` or HF_TOKEN. Others then use it as checkpoint=hf://user/name.
"""

from hsizoo.checkpoint.sources import check_repository, upload
from hsizoo.cli.launch import Settings, launch
from hsizoo.errors import InputError, check_choice


def main(arguments: list[str]) -> None:
    launch("push", job, arguments, __doc__)


def job(settings: Settings) -> None:
    repository = settings["repo"]
    check_repository(repository)
    for switch in ("public", "training_spectra", "replace", "dry_run"):
        check_choice(switch, settings[switch], (True, False))

    from hsizoo.checkpoint.weights import shareable

    with shareable(settings["checkpoint"]) as (header, model):
        spectra = model.holds_training_spectra  # asked of the model, since anyone can edit the metadata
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
