"""Text from a file, made safe to print."""

import re

# Controls, line separators, the marks that reverse the writing direction, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line, with whatever could steer a terminal spelt out as an escape such as \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))
