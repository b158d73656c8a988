"""Where each of our variables lies in SPIN's and GraphCMR's released checkpoints."""

import numpy as np

from hmr_core.trunks.pretrained import Tensors, torch_key

_PER_NODE_LINEAR = ("lin1", "lin2", "skip_conv", "shape.4", "camera_fc.2")


def from_spin(tensors: Tensors, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    """HMR's variable at that path, which leaves out its collection."""
    own = path[2:] if path[0] == "encoder" else path[1:]
    return tensors.take(f"model.{torch_key(own)}", shape, is_kernel=path[-1] == "kernel")


def from_graphcmr(tensors: Tensors, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    """CMR's variable at that path, which leaves out its collection."""
    *layers, role = path[1:]
    if layers[0].startswith("input"):  # One layer there, on the template and then the image.
        if role == "bias":
            return tensors.take("graph_cnn.gc.0.b", shape)
        kernel = tensors.take("graph_cnn.gc.0.W", (3 + 2048, shape[1]), is_kernel=True)
        return kernel[:3] if layers[0] == "input_nodes" else kernel[3:]
    if role.startswith("conv_"):  # Already laid out as (in, out).
        return tensors.take(f"graph_cnn.{torch_key((*layers, *role.split('_')))}", shape)
    if layers[0] == "trunk":
        key = f"graph_cnn.resnet.{torch_key(path[2:])}"
    elif layers[0] == "parameters":
        key = f"smpl_param_regressor.{torch_key(path[2:])}"
    elif layers[-1] in _PER_NODE_LINEAR:
        key = ".".join(["graph_cnn", *layers, "W" if role == "kernel" else "b"])
    else:
        key = f"graph_cnn.{torch_key(path[1:])}"
    return tensors.take(key, shape, is_kernel=role == "kernel")
