import jax
import numpy as np

from hmr_jax import programs


def test_a_trace_is_reused_only_for_the_same_settings_and_shapes(tmp_path, monkeypatch):
    monkeypatch.setenv("HMR_JAX_CACHE", str(tmp_path))
    traces = []

    def run(factor, values):
        def scale(tree):
            traces.append(factor)
            return {"y": factor * tree["x"]}

        return jax.device_get(programs.remembered(scale, factor)({"x": np.array(values)}))["y"]

    assert run(2, [1.0]) == 2 and run(2, [4.0]) == 8 and traces == [2]
    assert run(3, [1.0]) == 3 and run(2, [1.0, 2.0]).tolist() == [2, 4] and traces == [2, 3, 2]
    for path in (tmp_path / "compiled").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert run(2, [1.0]) == 2 and len(traces) == 4
