import re

import cv2
import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, names)
    return names


def test_the_body_librarys_examples_run():
    names = run_examples("docs/smpl.md")
    assert names["smoothed"].shape == (8, 6890, 3)
    assert names["misses"].shape == (8, 17) and names["misses"].mean() < 0.005
    assert names["uvi"].shape == (8, 224, 224, 3)
    assert names["uvi"][0, 100, 112, 2] == 2  # The front of the torso.


@pytest.mark.slow
def test_the_prediction_example_runs(tmp_path, monkeypatch, people):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.jpg", cv2.resize(people[0].image, (640, 640)))
    assert run_examples("docs/predicting.md")["knee"][2] > 0
    assert (tmp_path / "photo.npz").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
