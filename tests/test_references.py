import re
from pathlib import Path

import pytest
import yaml

import hsizoo
from hsizoo.cli import main
from hsizoo.configs import options
from hsizoo.references import Reference, reference


@pytest.mark.parametrize("name", list(filter(reference, options("model"))))
def test_a_reference_is_well_formed(name):
    paper = reference(name)
    assert paper.title
    for field, form in {"year": r"\d{4}", "doi": r"10\.\d{4,}/\S+", "arxiv": r"\d{4}\.\d{5}"}.items():
        assert re.fullmatch(f"({form})?", getattr(paper, field))


def test_models_share_a_paper_and_unknown_ones_have_none():
    assert reference("cp") == reference("hmd2")
    assert reference("cp").url == "https://arxiv.org/abs/2608.16241"
    assert [reference(name) for name in ("spreadnet", "centre_net", "../train")] == [None] * 3


def test_a_citation_leaves_out_what_is_not_known():
    assert str(reference("random_forest")) == (
        "Breiman. Random Forests. Machine Learning 45, 2001. doi:10.1023/A:1010933404324"
    )
    assert (str(Reference("A title")), Reference("A title").url) == ("A title.", "")


def test_list_shows_each_paper_once(capsys):
    main(["list"])
    shown = " ".join(capsys.readouterr().out.split())
    assert {shown.count(str(paper)) for paper in filter(None, map(reference, options("model")))} == {1}


def test_the_citation_file_agrees_with_the_package():
    cited = yaml.safe_load((Path(__file__).parents[1] / "CITATION.cff").read_text("utf-8"))
    assert cited["version"] == hsizoo.__version__
    papers = map(reference, ("hmd2", "mdhanet", "dpath_ae"))
    assert [(one["title"], one.get("doi", "")) for one in cited["references"]] == [(p.title, p.doi) for p in papers]
