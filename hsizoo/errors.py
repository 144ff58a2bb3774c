"""Faults that the user can mend."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """A bad file or setting. The command line prints the message alone, so it names the cause and the fix."""


def check_range(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float = math.inf,
    whole: bool = False,
) -> None:
    """Refuse a setting that is not a number in the given range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral if whole else Real)
        or not (number := float(value)) < below
        or (at_least is not None and number < at_least)
        or (at_most is not None and number > at_most)
        or (above is not None and number <= above)
    ):
        limits = {
            "at least": at_least,
            "above": above,
            "at most": at_most,
            "below": None if below == math.inf else below,
        }
        bounds = " and ".join(f"{words} {limit}" for words, limit in limits.items() if limit is not None)
        raise InputError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
