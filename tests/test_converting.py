"""Released checkpoints, written by PyTorch in their key layouts and run there as the oracle."""

import os

import numpy as np
import pytest
import scipy.sparse

from hmr_core import trunks
from hmr_core.layers import Layers
from hmr_core.trunks import pretrained
from hmr_jax import cli, model_files
from hmr_jax.model import Constants
from smpl_jax import forward_matrices, graphs, rotations
from tests.staging import write_smpl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.parity
F = torch.nn.functional

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)


class Weights(dict):
    """Makes each tensor when it is first used, so that running a network writes its checkpoint."""

    def of(self, key, *shape, mean=0.0, spread=0.2):
        return self.setdefault(key, mean + spread * torch.randn(shape))

    def linear(self, name, x, width, roles=("weight", "bias")):
        weight = self.of(f"{name}.{roles[0]}", width, x.shape[-1], spread=x.shape[-1] ** -0.5)
        return F.linear(x, weight, self.of(f"{name}.{roles[1]}", width))

    def per_node(self, name, x, width):
        return self.linear(name, x, width, ("W", "b"))

    def affine(self, name, width):
        return self.of(f"{name}.weight", width, mean=1), self.of(f"{name}.bias", width)

    def norm_relu(self, name, x):
        return F.group_norm(x.mT, x.shape[-1] // 8, *self.affine(name, x.shape[-1])).mT.relu()

    def batch_norm(self, name, x):
        mean, var = (
            self.of(f"{name}.running_mean", 1024),
            self.of(f"{name}.running_var", 1024, mean=2),
        )
        return F.batch_norm(x, mean, var, *self.affine(name, 1024))

    def resnet(self, timm, prefix):
        network = timm.create_model("resnet50", num_classes=0, zero_init_last=False).eval()
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                torch.nn.init.uniform_(module.weight, 0.4, 0.9)
        self.update({prefix + key: value for key, value in network.state_dict().items()})
        pixels = (IMAGES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return network(torch.tensor(pixels).float().permute(0, 3, 1, 2)).detach()


@pytest.fixture(scope="module")
def smpl(tmp_path_factory):
    torch.manual_seed(0)
    return write_smpl(tmp_path_factory.mktemp("released") / "smpl")


def convert(name, content, folder, smpl):
    torch.save(content, folder / "released.pt", _use_new_zipfile_serialization=False)
    out = folder / "ours.safetensors"
    cli.main(["convert", name, str(folder / "released.pt"), f"--out={out}", f"--body={smpl}"])
    return out


def predict(path, smpl):
    import jax

    model, _, variables = model_files.load(path, smpl, "")
    return jax.jit(model.apply)(variables, IMAGES, Constants(model.geometry, {})), model.body


def assert_same_picture(ours, vertices, camera):
    expected = camera[:, None, :1] * (vertices[..., :2] + camera[:, None, 1:])
    found = ours.camera[:, None, :1] * (ours.vertices[..., :2] + ours.camera[:, None, 1:])
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


def test_spins_checkpoint_predicts_what_pytorch_does(timm, smpl, tmp_path):
    weights = Weights()
    features, sizes = weights.resnet(timm, ""), {"pose": 144, "shape": 10, "cam": 3}
    state = {k: weights.of(f"init_{k}", 1, n).expand(2, -1) for k, n in sizes.items()}
    for _ in range(3):
        x = weights.linear("fc1", torch.cat([features, *state.values()], 1), 1024)
        x = weights.linear("fc2", x, 1024)
        state = {k: v + weights.linear(f"dec{k}", x, sizes[k]) for k, v in state.items()}
    a, b = state["pose"].view(2, 24, 3, 2).unbind(-1)
    a = F.normalize(a, dim=-1)
    b = F.normalize(b - a * (a * b).sum(-1, keepdim=True), dim=-1)
    matrices = torch.stack([a, b, torch.linalg.cross(a, b)], -1).numpy()

    content = {"model": {f"module.{k}": v for k, v in weights.items()}, "epoch": 3, "perm": [2, 1]}
    ours, body = predict(convert("spin", content, tmp_path, smpl), smpl)
    np.testing.assert_allclose(rotations.axis_angle_to_matrix(ours.pose), matrices, atol=2e-3)
    mesh = forward_matrices(body, matrices, state["shape"].numpy())
    assert_same_picture(ours, mesh.vertices, state["cam"].numpy())

    weights["fc2.weight"] = weights["fc2.weight"][:, :5]
    with pytest.raises(SystemExit, match=r"model.fc2.weight is \(1024, 5\) and not \(1024, 1024\)"):
        convert("spin", {"model": dict(weights)}, tmp_path, smpl)


def test_graphcmrs_checkpoint_predicts_what_pytorch_does(timm, smpl, body, tmp_path):
    ((links, down, up),) = (
        [np.asarray(x.dense()) for x in y] for y in graphs.hierarchy(body, 1).levels
    )
    order = np.random.default_rng(0).permutation(1723)  # Not the nodes' order in our own graphs.
    links, down, up = (links[order][:, order] > 0) * 1.0, down[order], up[:, order]
    lists = {"A": [scipy.sparse.eye(6890), links - np.eye(1723)], "D": [down], "U": [up]}
    arrays = {k: np.fromiter(map(scipy.sparse.csc_matrix, v), object) for k, v in lists.items()}
    np.savez(smpl.with_name("mesh_downsampling.npz"), **arrays)

    weights, rest = Weights(), np.asarray(body.template)
    adjacency = torch.tensor(links / links.sum(1, keepdims=True)).float()
    rest = rest - (rest.max(0) + rest.min(0)) / 2
    rest = torch.tensor(down @ rest / np.abs(rest).max()).expand(2, -1, -1)

    def block(name, x, width):
        y = weights.per_node(f"{name}.lin1", weights.norm_relu(f"{name}.pre_norm", x), width // 2)
        kernel = weights.of(f"{name}.conv.weight", width // 2, width // 2)
        y = adjacency @ weights.norm_relu(f"{name}.norm1", y) @ kernel
        y = weights.norm_relu(f"{name}.norm2", y + weights.of(f"{name}.conv.bias", width // 2))
        skip = weights.per_node(f"{name}.skip_conv", x, width)
        return weights.per_node(f"{name}.lin2", y, width) + (x if x.shape[-1] == width else skip)

    features = weights.resnet(timm, "resnet.")[:, None].expand(-1, 1723, -1)
    x = weights.per_node("gc.0", torch.cat([rest, features], -1), 512)
    for number in range(1, 7):
        x = block(f"gc.{number}", x, 256)
    y = weights.norm_relu("shape.2", block("shape.1", block("shape.0", x, 64), 32))
    nodes = weights.per_node("shape.4", y, 3)
    y = weights.per_node("camera_fc.2", weights.norm_relu("camera_fc.0", x), 1).relu()
    camera = weights.linear("camera_fc.4", y[..., 0], 3)

    second = Weights()

    def layer(x, block, place):
        x = second.linear(f"layers.{block}.fc_block.{place}", x, 1024)
        return second.batch_norm(f"layers.{block}.fc_block.{place + 1}", x)

    x = layer(torch.cat([nodes, rest], -1).flatten(1), 0, 0).relu()
    for number in (1, 2):
        x = (x + layer(layer(x, number, 0).relu(), number, 3)).relu()
    x = second.linear("layers.3", x, 226)
    u, _, v = torch.linalg.svd(x[:, :216].reshape(2, 24, 3, 3))
    matrices = u @ v * torch.det(u @ v)[..., None, None]

    content = {"graph_cnn": dict(weights), "smpl_param_regressor": dict(second)}
    ours, _ = predict(convert("graphcmr", content, tmp_path, smpl), smpl)
    assert_same_picture(ours, up @ nodes.numpy(), camera.numpy())
    np.testing.assert_allclose(rotations.axis_angle_to_matrix(ours.pose), matrices, atol=5e-3)
    np.testing.assert_allclose(ours.betas, x[:, 216:], atol=2e-3)

    del content["graph_cnn"]["gc.3.conv.bias"]
    with pytest.raises(SystemExit, match=r"graph_cnn.gc.3.conv.bias is missing"):
        convert("graphcmr", content, tmp_path, smpl)


def test_the_coco_hrnet_becomes_trunk_weights(timm, tmp_path):
    import jax

    state = timm.create_model("hrnet_w48", num_classes=0).state_dict()
    absent = ("incre", "downsamp", "final", *(f"stage4.2.fuse_layers.{row}" for row in (1, 2, 3)))
    state = {key: value for key, value in state.items() if not key.startswith(absent)}
    out = convert("hrnet", state | {"final_layer.weight": torch.ones(17, 48, 1, 1)}, tmp_path, "")
    shapes = jax.eval_shape(trunks.TRUNKS["hrnet_w48"](Layers()).init, jax.random.key(0), IMAGES)
    loaded = pretrained.load(shapes, pretrained.Pretrained((), str(out)))
    kernel = loaded["params"]["stage4.2"]["fuse_layers.0.3.0"]["kernel"]
    np.testing.assert_equal(
        kernel[0, 0].T, state["stage4.2.fuse_layers.0.3.0.weight"][..., 0, 0].numpy()
    )


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_checkpoint_runs_no_code_and_needs_smpl(smpl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="more than tensors"):
        convert("spin", {"model": Trap()}, tmp_path, smpl)
    with pytest.raises(SystemExit, match="Give that as --body"):
        convert("spin", {}, tmp_path, "")
    assert [path.name for path in tmp_path.iterdir()] == ["released.pt"]
