"""Notices that a loop over many files, or a check in advance, would repeat."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

# These say what is done to a cube's values, which is often the same for every cube of a campaign.
PREPROCESSING = "hsizoo.preprocessing.bands", "hsizoo.preprocessing.nodata"


@contextmanager
def preprocessing_notices_once() -> Iterator[None]:
    """Within the block, the preprocessing says nothing twice."""
    said = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    for name in PREPROCESSING:
        logging.getLogger(name).addFilter(is_new)
    try:
        yield
    finally:
        for name in PREPROCESSING:
            logging.getLogger(name).removeFilter(is_new)


@contextmanager
def disabled_warnings() -> Iterator[None]:
    """Within the block, no logger warns."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
