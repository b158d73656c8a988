"""Exports in Blender, Khronos's validator and Chromium. `make test-programs` runs these."""

import base64
import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from hmr_jax.video import writing
from input_pipeline.videos import Frame
from tests.support import ROOT, walkers

pytestmark = pytest.mark.programs

VALIDATE = """
require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
  .then((report) => console.log(JSON.stringify(report.issues)))
"""


@pytest.fixture(scope="module")
def clip(body):
    return walkers(body, np.arange(30) / 10, 10, absent=[(0, 1), (3, 1), (4, 1)])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def in_blender(path, *numbers):
    words = ["-b", "--python-exit-code", "1", "-P", ROOT / "tests/blender_import.py", "--", path]
    # Blender looks for its Python along the path, where a virtual environment would mislead it.
    run = subprocess.run(
        [shutil.which("blender"), *words, *map(str, numbers)],
        capture_output=True,
        text=True,
        env={"PATH": "/usr/bin", "HOME": str(path.parent)},
    )
    assert "FOUND" in run.stdout, run.stdout + run.stderr
    return json.loads(run.stdout.split("FOUND")[1].splitlines()[0])


def misses(found, ours):
    """From Blender's axes, in which z is up and the camera looks along y."""
    return np.linalg.norm(np.array(found)[:, [0, 2, 1]] * [1, -1, 1] - ours, axis=-1)


@pytest.mark.parametrize("is_video", [False, True])
def test_glb_is_valid_and_blender_agrees_with_the_npz(body, clip, tmp_path, is_video):
    people, numbers = (clip, (1, 17, 29)) if is_video else (walkers(body, [0], 0), (0,))
    (path,) = people.export(tmp_path / "a.glb")
    issues = json.loads(subprocess.check_output(["node", "-e", VALIDATE, path], text=True))
    assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"]
    for number, found in zip(numbers, in_blender(path, *numbers), strict=True):
        for track, person in people[people.frame == number].tracks():
            joints = [found["joints"][f"person{track}"][name] for name in people.joint_names]
            assert misses(joints, person.joints[0]).max() < 1e-3
            assert (
                misses(found["vertices"][f"person{track}_mesh"], person.vertices[0]).mean() < 1e-3
            )


def test_blender_agrees_with_the_npz_on_bvh(clip, tmp_path):
    person = clip[clip.track == 0]
    found = in_blender(*person.export(tmp_path / "a.bvh"), 0, 17, 29)
    for number, each in zip((0, 17, 29), found, strict=True):
        joints = [each["joints"]["a.0"][name] for name in clip.joint_names]
        assert misses(joints, person.joints[number]).max() < 1e-3


def test_the_page_turns_and_scrubs_with_no_network(browser, clip, tmp_path):
    name = '<b id=x>"$title'
    (path,) = clip.export(tmp_path / f"{name}.html")
    page, problems = browser.new_page(viewport={"width": 480, "height": 400}, offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda x: x.url.startswith("http") and problems.append(x.url))
    page.goto(path.as_uri())
    page.wait_for_selector("button", timeout=120_000)
    assert page.inner_text("h1") == page.title() == name

    def masks():
        """Where the blue person and the orange one are."""
        page.wait_for_timeout(1500)
        shot = np.frombuffer(page.locator("model-viewer").screenshot(timeout=120_000), np.uint8)
        blue, _, red = cv2.split(cv2.imdecode(shot, cv2.IMREAD_COLOR).astype(np.int16))
        return blue > red + 25, red > blue + 25

    first, hidden = masks()
    assert first.sum() > 300 and not hidden.any()
    page.locator("input").fill("2.5")
    later, second = masks()
    assert page.inner_text("output") == "2.50 s" and second.sum() > 300
    assert np.nonzero(later)[1].mean() > np.nonzero(first)[1].mean() + 20
    page.mouse.move(200, 200)
    page.mouse.down()
    page.mouse.move(320, 200, steps=3)
    page.mouse.up()
    assert np.sum(masks()[1] & second) < 0.7 * second.sum()
    assert problems == []


def test_an_overlay_video_plays(browser, tmp_path):
    pictures = (Frame(n, n / 10, np.full((45, 65, 3), 20 * n, np.uint8)) for n in range(5))
    writing.write(tmp_path / "a.mp4", pictures, 10)
    page, content = browser.new_page(), base64.b64encode((tmp_path / "a.mp4").read_bytes()).decode()
    page.set_content(f'<video muted autoplay src="data:video/mp4;base64,{content}"></video>')
    page.wait_for_function("document.querySelector('video').ended")
    assert page.evaluate("document.querySelector('video').videoWidth") == 66
