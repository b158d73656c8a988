import re

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_example_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/smpl.md").read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    assert names["uvi"].shape == (8, 224, 224, 3)
    assert names["uvi"][0, 100, 112, 2] == 2  # The front of the torso.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
