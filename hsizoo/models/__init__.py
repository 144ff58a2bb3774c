"""The methods, as LightningModules. Each file here is found by itself."""

import importlib
import pkgutil
from typing import Any

from hsizoo.engine.method import METHODS, Method
from hsizoo.engine.overrides import package_of
from hsizoo.errors import InputError, check_choice


def methods() -> dict[str, type[Method]]:
    """The zoo's methods, and any that the program has defined itself, by name."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return dict(METHODS)


def create_model(name: str, bands: int, classes: int, **settings: Any) -> Method:
    known = methods()
    check_choice("The model", name, sorted(known))
    return build(known[name], bands, classes, settings)


def build(method: Any, bands: int, classes: int, settings: dict[str, Any]) -> Method:
    if (taken := methods()[method.name]) is not method and package_of(taken) == "hsizoo":
        raise InputError(f"{method.__name__} calls itself {method.name!r}, and would load as the zoo's. Rename it.")
    try:
        return method(bands=bands, classes=classes, **settings)
    except InputError:
        raise
    except (TypeError, ValueError) as error:  # an unknown setting, or a layer's refusal
        raise InputError(f"Cannot build {method.name}: {error}") from error
