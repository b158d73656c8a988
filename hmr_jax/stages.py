"""The stages of a training schedule, and their optimisers."""

import dataclasses
from collections.abc import Mapping

import optax

from hmr_jax import devices
from hmr_jax.model import Config
from smpl_jax import InputError
from smpl_jax.errors import choose


@dataclasses.dataclass(frozen=True)
class Stage:
    """One entry of `config.stages`. Each has a fresh Adam, and counts its own steps from 0.

    Attributes:
        span: The run's steps that fall in this stage; `max_steps` may cut or extend it.
        steps: The length of its learning-rate schedule.
        data: Its mix of datasets, as `NAME=WEIGHT,...`.
        losses: A weight for each of the method's losses that it uses.
        trains: The top-level modules that learn; empty for all.
        watches: More of the method's losses, which are only logged.
        gently: Modules that learn at a tenth of the rate.
        schedule: "cosine", or "constant" until the rate drops to a tenth at `drop_at`.
        ramp: Steps over which the rate first rises from a hundredth.
        clip_norm: The largest norm of the gradient; 0 for no limit.
        inputs: What the network is given: "images"; "labels", made as imperfect as its own
            estimates; or "poses", the same from bodies alone, which are remixed into new ones.
        accumulate: The pieces in which each device takes its batch. Batch norm sees one at a time.
        batch_size: The config's, unless the stage has its own.
        image_size: The model's, unless the stage has its own. Small crops teach the most in a
            given time, as long as the last stage has the model's size.
        augmentation: The config's amounts, but for those that the stage has its own of.
    """

    name: str
    span: range
    steps: int
    data: str
    losses: Mapping[str, float]
    learning_rate: float
    batch_size: int
    image_size: int
    trains: tuple[str, ...] = ()
    watches: tuple[str, ...] = ()
    accumulate: int = 1
    gently: tuple[str, ...] = ()
    schedule: str = "constant"
    drop_at: int = 0
    ramp: int = 0
    clip_norm: float = 0.0
    inputs: str = "images"
    augmentation: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def learning_rates(self) -> optax.Schedule:
        """The rate at each of the stage's steps."""
        rate, ramp = self.learning_rate, min(self.ramp, self.steps // 2)
        drops = {self.drop_at - ramp: 0.1} if self.drop_at else None
        schedules = {
            "constant": optax.piecewise_constant_schedule(rate, drops),
            "cosine": optax.cosine_decay_schedule(rate, max(self.steps - ramp, 1), alpha=0.01),
        }
        rising = optax.linear_schedule(rate / 100, rate, max(ramp, 1))
        return optax.join_schedules([rising, choose("schedule", self.schedule, schedules)], [ramp])

    def optimizer(self) -> optax.GradientTransformation:
        """Adam on that schedule."""
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        steps = [clip, optax.adam(self.learning_rates())]
        if self.gently:
            slower = optax.scale(0.1)
            steps.append(optax.masked(slower, lambda tree: {k: k in self.gently for k in tree}))
        return optax.chain(*steps)


def plan(config: Config) -> list[Stage]:
    """The stages of `config.stage_order` that have steps to take before `max_steps`."""
    stages, start, last_step = [], 0, config["max_steps"]
    for name in config["stage_order"]:
        fields = {"batch_size": config["batch_size"], "image_size": config["model"]["image_size"]}
        fields |= {"accumulate": config["accumulate"], **choose("stage", name, config["stages"])}
        fields["augmentation"] = config["augmentation"] | fields.get("augmentation", {})
        stop = last_step if name == config["stage_order"][-1] else start + fields["steps"]
        stages.append(Stage(name, range(start, min(stop, last_step)), **fields))
        stages[-1].learning_rates()  # A mistyped schedule must not wait for its stage to come.
        choose("stage input", stages[-1].inputs, dict.fromkeys(("images", "labels", "poses")))
        devices.check_batch_size(stages[-1].batch_size, stages[-1].accumulate)
        if not any(stages[-1].losses.values()):
            raise InputError(f"Stage {name} has no loss. Give one of its losses a weight.")
        start = stop
    return [stage for stage in stages if stage.span]
