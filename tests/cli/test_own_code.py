"""The guide to adding a method, which tests/test_docs.py runs, covers the way that works."""

import sys

import pytest


@pytest.mark.parametrize(
    ("source", "text", "words"),
    [
        ("absent.py", None, "no such file"),
        ("absent.module", None, "No module named"),
        ("json.py", "", "another module's"),
        ("my.net.py", "", "no Python name"),
        ("broken.py", "def", "broken.py, line 1"),
    ],
)
def test_code_that_cannot_be_imported_gets_a_message(hsizoo, tmp_path, monkeypatch, source, text, words):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    if text is not None:
        (tmp_path / source).write_text(text)
    assert words in hsizoo("predict", "--import", source, fails=True).err
