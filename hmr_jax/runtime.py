"""Process-wide settings that make training fast. They must be made before JAX is first used."""

import ctypes
import gc
import importlib.util
import os
import platform
from pathlib import Path

CPU_OPTIONS = {
    # XLA's YNN library is slower than its Eigen code for convolutions, but only it multiplies in
    # bfloat16.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    ),
    # Barriers then hold against fusion too, which would repeat chains of residual sums inside
    # every transpose. That slows both the step and its compilation.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def cache_folder() -> Path:
    """Where compiled programs and generated people are kept."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("HMR_JAX_CACHE") or Path(base, "hmr-jax"))


def programs_folder() -> Path:
    """The part of the cache for traced and compiled programs."""
    return cache_folder() / "compiled"


def configure() -> None:
    """Set the compilation cache, XLA's flags and the allocator. The user's own variables win."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(programs_folder()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    flags = os.environ.get("XLA_FLAGS", "")
    if not _may_have_accelerator():
        ours = (f"--{name}={value}" for name, value in CPU_OPTIONS.items() if name not in flags)
        os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()
    gc.set_threshold(50_000)  # Tracing makes millions of objects, and almost no garbage.
    if platform.libc_ver()[0] == "glibc":
        # Keep freed memory: otherwise every step maps and zeroes its temporaries afresh.
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_TOP_PAD, 1 << 26), (_M_MMAP_MAX, 0)):
            ctypes.CDLL(None).mallopt(option, value)

    import jax

    # Only the main thread's heap can keep blocks of over 64 MB, so programs start from there.
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def _may_have_accelerator() -> bool:
    has_plugin = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    return has_plugin and os.environ.get("JAX_PLATFORMS") != "cpu"
