"""Text from a user or a file, made safe to print or to write into another format."""

import re

# Controls, line separators, the marks that reverse the writing direction, and what XML cannot hold.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Markup, maths, and what makes a bare address a link. An underscore inside a word is plain already.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def printable(text: object) -> str:
    """One line, with whatever could steer a terminal spelt out as an escape such as \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: str) -> str:
    """With spaces for those characters, as suits a header, a figure or a table."""
    return _UNSAFE.sub(" ", text)


def csv_text(text: str) -> str:
    """A cell that no spreadsheet runs as a formula."""
    line = one_line(text)
    return f"'{line}" if line.lstrip().startswith(("=", "+", "-", "@")) else line


def markdown_text(text: str) -> str:
    entities = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", entities)
