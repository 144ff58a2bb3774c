"""Faults that the user can mend."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral, Real

_GROUP: ContextVar[str | None] = ContextVar("settings_under", default=None)


@dataclass(frozen=True)
class Setting:
    """A setting that a message names, such as `Setting("data.column")`.

    The code that finds a fault does not know which verb it serves. So it gives the setting's usual name, and a caller
    whose user types `test.column` or just `column` says so with `settings_under`.
    """

    name: str

    def under(self, group: str | None) -> str:
        if group is None:
            return self.name
        key = self.name.rpartition(".")[2]
        return f"{group}.{key}" if group else key

    def __str__(self) -> str:
        """As a warning should spell it here and now."""
        return self.under(_GROUP.get())


class InputError(ValueError):
    """A bad file or setting. The command line prints the message alone, so it names the cause and the fix.

    The message is its parts joined. A part is a text, a `Setting`, or the `InputError` that this one adds to.
    """

    def __init__(self, *parts: "str | Setting | InputError") -> None:
        super().__init__(*parts)
        self.group: str | None = None  # under which the user gives the settings; None leaves their usual names

    def __str__(self) -> str:
        return self._spelt(None)

    def _spelt(self, outer_group: str | None) -> str:
        group = outer_group if self.group is None else self.group
        words = []
        for part in self.args:
            if isinstance(part, InputError):
                words.append(part._spelt(group))
            else:
                words.append(part.under(group) if isinstance(part, Setting) else str(part))
        return "".join(words)


@contextmanager
def settings_under(group: str) -> Iterator[None]:
    """Errors and warnings from this block name their settings under `group`, or with no group if it is empty."""
    token = _GROUP.set(group)
    try:
        yield
    except InputError as error:
        if error.group is None:
            error.group = group
        raise
    finally:
        _GROUP.reset(token)


def check_range(
    name: str | Setting,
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
        kind = "whole number" if whole else "number"
        raise InputError(name, f" must be a {kind} {bounds}, not {value!r}.")


def check_choice(name: str | Setting, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise InputError(name, f" must be one of {', '.join(map(str, choices))}, not {value!r}.")
