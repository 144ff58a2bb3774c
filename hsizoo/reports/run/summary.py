"""A result in a few lines of text."""

from typing import Any

from hsizoo.text import printable

ABOUT_AS_WELL = 0.01  # of overall accuracy
MOSTLY_POSITION = 0.9  # so good a copy shows that the test pixels lie among the training pixels
SHOWN_THRESHOLDS = 0.5, 0.7, 0.9
MOST_NAMED_CUBES, MOST_NAMED_CLASSES = 3, 5

_PLURALS = {"polygon": "polygons", "region": "regions", "image": "images", "specimen": "specimens", "group": "groups"}
_CALIBRATIONS = {
    "folds": "calibrated on the folds",
    "validation": "calibrated on the validation pixels",
    None: "the model's own",
}


def summarise(result: dict[str, Any]) -> str:
    """What `train` and `evaluate` print."""
    return "\n".join([printable(f"{result['method']} on {result['scene']['name']}"), *detail_lines(result)])


def detail_lines(result: dict[str, Any], *, with_times: bool = True) -> list[str]:
    """The scores, and what a reader must know to trust them. Without the times, equal runs give equal lines."""
    metrics, pixels, lines = result["metrics"], result["pixels"], []
    if metrics is None:
        lines.append("No scores: every label was used for training.")
    else:
        kappa = "undefined" if metrics["kappa"] is None else f"{metrics['kappa']:.4f}"
        lines.append(
            f"OA {metrics['oa']:.2%}  AA {metrics['aa']:.2%}  F1 {metrics['f1']:.4f}  kappa {kappa}  "
            f"on {pixels['test']:,} test pixels"
        )
    lines.extend(cross_scene_lines(result))
    lines.extend(_training_scene_lines(result))
    lines.extend(_fold_lines(result))
    if metrics:
        explained = (result.get("folds") or {}).get("one_group", ())
        absent = [row["name"] for row in metrics["per_class"] if not row["test_pixels"]]
        if unscored := [name for name in absent if name not in explained]:
            lines.append(f"Not scored, for lack of test pixels: {', '.join(unscored)}.")
    if validation := result.get("validation"):
        present = [bool(row["test_pixels"]) for row in validation["per_class"]]
        lines.append(
            f"Validation OA {validation['oa']:.2%} on {pixels['val']:,} pixels of {sum(present)} of the "
            f"{len(present)} classes"
        )
    lines.extend(_comparison_lines(result))
    choices = result.get("model_choices")
    if isinstance(choices, dict) and "summary" in choices:  # the results of earlier versions hold a text instead
        lines.append(choices["summary"])
    lines.extend(_confidence_lines(result))
    if result["leakage"]:
        lines.append(_leakage(result["leakage"], metrics["oa"]))
    if result["scene"].get("trained_on") is False:
        lines.append("None of these pixels or polygons is known to the model from training, so none was left out.")
    if result.get("includes_seen"):
        lines.append("These scores include labels that the model was trained on, and say nothing about unseen areas.")
    if result.get("own_split"):
        lines.append("These are the labels that the model was trained with, so its own split was repeated.")
    if pixels.get("left_out"):
        lines.append(
            f"Left out: {pixels['left_out']:,} labelled pixels that the model trained on, or that its split kept apart."
        )
    if result.get("refit"):
        scored = "folds' fits" if "count" in (result.get("folds") or {}) else "first fit"
        lines.append(f"The scores belong to the {scored}. The saved model was then trained on every label.")
    if "seconds" in result:
        counts, seconds = result["parameters"], result["seconds"]
        times = f"; fit {seconds['fit']:.1f} s, map {seconds['predict']:.1f} s" if with_times else ""
        lines.append(
            f"{counts['total']:,} parameters ({counts['extractor']:,} in the extractor), {pixels['train']:,} "
            f"training pixels{times}"
        )
    return list(map(printable, lines))


def _leakage(leakage: dict[str, Any], oa: float) -> str:
    overlap, position, window = leakage["overlap"], leakage["position_only_oa"], leakage["window"]
    shared = leakage.get("group_overlap")
    groups = "" if shared is None else f"{shared:.1%} share their {leakage['group']} with training pixels, "
    if position >= oa - ABOUT_AS_WELL:
        verdict = "position alone does about as well or better, so this says little about unseen areas"
    elif overlap > 0 or shared or position >= MOSTLY_POSITION:
        verdict = "expect less in unseen areas"
    else:
        verdict = "the model saw no training pixel while it was scored"
    return (
        f"Leakage: {overlap:.1%} of test pixels have a training pixel in their {window}x{window} window, "
        f"{groups}and copying the nearest training label scores {position:.1%}: {verdict}."
    )


def _fold_lines(result: dict[str, Any]) -> list[str]:
    lines = []
    if specimens := result.get("specimens"):
        lines.append(
            f"By the majority of their pixels, {specimens['right']} of {specimens['scored']} specimens are right."
        )
    if not (folds := result.get("folds")):
        return lines
    by = folds["by"]
    several = _PLURALS.get(by, "spectra" if by == "spectrum" else f"values of {by}")
    if folds.get("all_learnt"):
        return ["The checkpoint has learnt from all of these labels, so none can be held out."]
    if folds.get("instead") == "all":
        return [f"No class has two {several}, so none can be held out."]
    if folds.get("instead") == "spatial":
        return [
            *lines,
            f"No class has two {several}, so none could be held out. One end of each class was scored by a model "
            "trained on its other end. That measures how well the model completes what it has partly seen, and can be "
            f"far above its accuracy on new {several}. Label two or more of each class.",
        ]
    low, high = result["metrics"]["oa_interval"]
    gap = f" or from within {folds['gap']} pixels of it" if folds["gap"] else ""
    count = "1 fold" if folds["count"] == 1 else f"{folds['count']} folds"
    lines.insert(
        0,
        f"95% interval of the OA: {low:.1%} to {high:.1%}, over {folds['groups']:,} {several} in "
        f"{count}. Each was scored by a model that had learnt nothing from it{gap}.",
    )
    if folds["one_group"]:
        lines.append(f"Not scored, since that takes two {several} of a class: {', '.join(folds['one_group'])}.")
    if by == "spectrum":
        lines.append("If several spectra come from one object, keep them together with split.by=COLUMN.")
    return lines


def _confidence_lines(result: dict[str, Any]) -> list[str]:
    calibration, lines = result.get("calibration") or {}, []
    if "coverage" in calibration:
        kept = ", ".join(
            f"threshold={row['threshold']} keeps "
            + ("none" if row["oa"] is None else f"{row['share']:.0%} at OA {row['oa']:.1%}")
            for row in calibration["coverage"]
            if row["threshold"] in SHOWN_THRESHOLDS
        )
        lines.append(
            f"Confidence is {_CALIBRATIONS[calibration['fitted_on']]}, with a calibration error of "
            f"{calibration['error']:.3f}. Coverage: {kept}."
        )
    return lines


def cross_scene_lines(result: dict[str, Any]) -> list[str]:
    if not (terms := result.get("cross_scene")):
        return []
    test, factors = terms["test"], terms["multiplied_by"]
    lines = [f"The test scene, {test}, took no part in the training or the preprocessing."]
    if terms["test_spectra_used_in"]["matching"]:
        named = "; ".join(f"{name} by {factor}" for name, factor in list(factors.items())[:MOST_NAMED_CUBES])
        others = f"; and {len(factors) - MOST_NAMED_CUBES} more" if len(factors) > MOST_NAMED_CUBES else ""
        outcome = f"multiplied {named}{others}" if factors else "changed nothing"
        lines.append(f"Its spectra, without their labels, were matched to the training scene's. That {outcome}.")
    else:
        lines.append("Under match=false, its spectra were used as they are.")
    if unknown := terms["unknown_classes"]:
        classes = ", ".join(f"{name} ({pixels:,} pixels)" for name, pixels in unknown.items())
        lines.append(f"Not scored, since the training scene lacks these classes: {classes}.")
    return lines


def _training_scene_lines(result: dict[str, Any]) -> list[str]:
    """How a cross-scene run scored on the scene that it was trained on."""
    scoring = result.get("training_scene")
    if not scoring or not scoring["metrics"]:
        return []
    metrics, leakage = scoring["metrics"], scoring["leakage"]
    line = f"On the training scene's own test pixels: OA {metrics['oa']:.2%}, AA {metrics['aa']:.2%}."
    if leakage:
        line += f" Copying the nearest training label scores {leakage['position_only_oa']:.1%} there."
    return [line]


def _comparison_lines(result: dict[str, Any]) -> list[str]:
    lines = []
    if result.get("variants"):
        lines.append(f"Classified by {result['classifier']}. On the same codes: {_scores(result['variants'])}.")
    if outside := result.get("outside_training"):
        scores = _scores({result.get("classifier", ""): outside["metrics"], **outside["variants"]})
        lines.append(f"On all {outside['pixels']:,} labelled pixels outside training: {scores}.")
    if split := result.get("balanced_split"):
        lines.append(
            f"The split first cut each class to at most {split['largest_class']:,} pixels: {split['kept']:,} in all."
        )
    if "balance" in result:
        lines.extend(_balance(result["balance"]))
    return lines


def _scores(by_classifier: dict[str, Any]) -> str:
    return "; ".join(f"{kind} OA {one['oa']:.2%} AA {one['aa']:.2%}".strip() for kind, one in by_classifier.items())


def _balance(balance: dict[str, Any]) -> list[str]:
    used, train = balance["used"], balance["train"]
    if used == train or not balance["on"]:
        return []
    line = (
        f"Balancing kept {sum(used):,} of {sum(train):,} training pixels, at most {max(used):,} a class "
        "(model.balance=false keeps all)."
    )
    small = [f"{name} ({n})" for name, n in zip(balance["names"], used, strict=True) if 0 < n < max(used)]
    if small:
        ending = "..." if len(small) > MOST_NAMED_CLASSES else "."
        line += f" Smaller classes kept all theirs: {', '.join(small[:MOST_NAMED_CLASSES])}{ending}"
    return [line]
