"""The contents of an older checkpoint, as the present format would hold them."""

from typing import Any, TypeVar, cast

Stored = TypeVar("Stored")  # a tensor, or only its shape

TENSOR_MODELS = ("hmd0", "hmd1", "hmd2", "tucker", "cp", "tt")

KERNEL = "prototypes", "centre", "scale", "spacing"
RENAMED = {
    "preprocess.axes": "mnf.axes",
    "preprocess.damping": "mnf.damping",
    "spread.loyalty": "spread.centre_bias",
    **{f"head.{name}": f"head.views.context.{name}" for name in KERNEL},
    **{f"head.voter.{name}": f"head.views.coarse.{name}" for name in KERNEL},
}
# The two logarithms only served the training: `head.scale` includes them.
REPLACED = "log_gain", "log_relevance", "head.weights", "head.voter.weights"
ONES = "head.reach", "head.views.fine.scale", "head.views.fine.spacing"
EXPERTS = {"bands": 1, "shape": 2, "fine": 2, "coarse": 4, "context": 2}  # of each view
VOTE, CONTEXT = 7, 9  # among all the experts
CONTEXT_WEIGHT, LEAST_VOTE = 2.5, 1e-3


def migrate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """`format` stays as it is, to say what the file holds."""
    if metadata["format"] == 1 and metadata["method"] in TENSOR_MODELS:
        return metadata | {"arguments": metadata["arguments"] | {"init": "random"}}
    return metadata


def migrate_tensors(metadata: dict[str, Any], tensors: dict[str, Stored]) -> dict[str, Stored]:
    if metadata["format"] == 1:  # which put no limit on the scaled values
        like: Any = tensors["preprocess.shift"]
        limit = cast(Stored, [] if isinstance(like, list) else like.new_tensor(3e38))
        tensors = tensors | {name.removesuffix("used") + "limit": limit for name in tensors if name.endswith(".used")}
    if metadata["format"] == 1 and metadata["method"] == "spreadnet":
        return migrate_spreadnet(tensors)
    return tensors


def migrate_spreadnet(old: dict[str, Any]) -> dict[str, Any]:
    """Of tensors, or of their shapes alone. The file's arguments give its `reach` and its `prior`."""
    shapes = {name: each if isinstance(each, list) else list(each.shape) for name, each in old.items()}
    try:
        added = _added_shapes(shapes)
    except (KeyError, ValueError):  # a damaged file, which loading then refuses
        return old
    new = {RENAMED.get(name, name): each for name, each in old.items() if name not in REPLACED}
    contexts, votes = old["head.weights"], old["head.voter.weights"]
    if isinstance(contexts, list):
        return new | added

    new |= {name: contexts.new_full(shape, float(name in ONES)) for name, shape in added.items()}
    classes = contexts.shape[1]
    new["head.views.context.weights"][:, :classes] = contexts
    new["head.views.coarse.weights"][:, 2 * classes : 3 * classes] = votes
    new["head.weights"][CONTEXT, 0], new["head.weights"][VOTE, 1] = CONTEXT_WEIGHT, 1
    new["head.least_vote"].fill_(LEAST_VOTE)
    return new


def _added_shapes(old: dict[str, list[int]]) -> dict[str, list[int]]:
    (bands, components), (contexts, classes), (voters, _) = (
        old[name] for name in ("preprocess.axes", "head.weights", "head.voter.weights")
    )
    rows = {"coarse": voters, "context": contexts}
    shapes = {
        "weights": [sum(EXPERTS.values()) + 1, 2],
        "reach": [],
        "least_vote": [],
        "bias": [classes],
        "brightness.black": [bands],
        "brightness.slopes": [bands, 1],
        "views.fine.prototypes": [0, components],
        "views.fine.centre": [components],
        "views.fine.scale": [components],
        "views.fine.spacing": [],
    }
    for view, experts in EXPERTS.items():
        shapes[f"views.{view}.weights"] = [rows.get(view, 0), experts * classes]
        shapes[f"views.{view}.bias"] = [experts * classes]
    return {f"head.{name}": shape for name, shape in shapes.items()}
