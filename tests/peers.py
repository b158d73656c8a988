"""timm's trunks, for the parity tests and the benchmarks."""

import functools
import importlib.util
import sys
from unittest import mock


@functools.cache
def import_timm():
    # timm imports torchvision for its data loading, which these models do not use.
    names = ("", ".ops.misc", ".transforms", ".transforms.functional", ".datasets")
    if importlib.util.find_spec("torchvision"):
        return importlib.import_module("timm")
    stand_ins = {f"torchvision{name}": mock.MagicMock(__spec__=None) for name in names}
    stand_ins["torchvision.ops.misc"].FrozenBatchNorm2d = type("Unused", (), {})
    sys.modules.update(stand_ins)
    module = importlib.import_module("timm")
    for name in stand_ins:
        del sys.modules[name]
    return module


def random_trunk(name):
    """With scales that neither switch a block off nor let activations grow."""
    import torch

    torch.manual_seed(0)
    model = import_timm().create_model(name, num_classes=0)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.1, 0.6)
    return model.eval()


def trunk_maps(model, x):
    """What our trunks return: four maps, with channels last."""
    if hasattr(model, "stages"):
        for layer in ("conv1", "bn1", "act1", "conv2", "bn2", "act2"):
            x = getattr(model, layer)(x)
        maps = model.stages(x)
    else:
        maps = model.forward_intermediates(x, indices=4, intermediates_only=True)
    return [each.permute(0, 2, 3, 1) for each in maps]
