import numpy as np
import pytest

pytest.importorskip("ml_collections")

from hmr_jax import config, stages
from smpl_jax import InputError
from tests.support import ROOT

DANET = str(ROOT / "configs/danet.py")


def test_h36m_is_the_papers_recipe():
    paper = config.load(f"{DANET}:h36m").to_dict()
    warmup, main = stages.plan(paper)
    assert (warmup.span, main.span) == (range(5_000), range(5_000, 60_000))
    assert (warmup.trains, main.trains, main.data) == (("uvi",), (), "h36m")
    rates = [float(main.learning_rates()(step - 5_000)) for step in (5_000, 29_999, 30_000)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5])
    model = paper["model"]
    assert (model["trunk"], model["image_size"], model["window_size"]) == ("hrnet_w48", 224, 56)
    assert not (model["soft_parts"] or model["joint_hint"] or model["project_rotations"])


def test_max_steps_cuts_a_run_without_changing_its_schedule():
    whole = stages.plan(config.load(DANET).to_dict())[-1]
    limit = whole.span.start + 100
    cut = stages.plan(config.load(DANET, [f"--config.max_steps={limit}"]).to_dict())[-1]
    assert cut.span.stop == limit
    assert cut.learning_rates()(99) == whole.learning_rates()(99)


def test_overrides_keep_types_and_reach_the_fields_that_follow_them():
    words = ["--config.stages.warmup.steps=3", "--config.stages.main.steps", "4"]
    words += ["--config.data.mix=a=1,b=2", "--config.model.soft_parts=false"]
    loaded = config.load(DANET, [*words, "--config.stages.main.learning_rate=1"])
    assert (loaded.max_steps, loaded.stages.main.data) == (7, "a=1,b=2")
    assert loaded.model.soft_parts is False
    assert isinstance(loaded.stages.main.learning_rate, float)


@pytest.mark.parametrize(
    ("spec", "word", "message"),
    [
        (DANET, "--config.batch_sise=4", "Did you mean batch_size"),
        (DANET, "--config.trunk=resnet18", "Did you mean model.trunk"),
        (DANET, "--config.batch_size=many", "batch_size cannot be 'many'"),
        (DANET, "--config.batch_size=2.5", "batch_size cannot be"),
        (DANET, "--config.log_every=0", "must be 1 or more"),
        (DANET, "--batch_size=4", "Unknown argument"),
        (f"{DANET}:h63m", "--config.seed=1", "no preset called h63m"),
        ("configs/nope.py", "--config.seed=1", "not a config"),
    ],
)
def test_mistakes_are_named(spec, word, message):
    with pytest.raises(InputError, match=message):
        config.load(spec, [word])


def test_run_names():
    assert config.run_name("configs/danet.py") == "danet"
    assert config.run_name("danet:h36m") == "danet_h36m"


def test_gentle_modules_learn_at_a_tenth_of_the_rate():
    main = stages.plan(config.load(f"{DANET}:photos").to_dict())[-1]
    gradients = {"lifter": np.ones(2, "f"), "uvi": np.ones(2, "f")}
    updates, _ = main.optimizer().update(gradients, main.optimizer().init(gradients))
    np.testing.assert_allclose(updates["lifter"] / updates["uvi"], 0.1, rtol=1e-5)
