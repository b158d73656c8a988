"""Process-wide settings that make training fast. They must be made before JAX is imported."""

import ctypes
import gc
import os
import platform
from pathlib import Path

# XLA's YNN library is slower than its Eigen code for the gradients of convolutions, but only it
# multiplies in bfloat16.
_YNN_FLAG = "--xla_cpu_experimental_ynn_fusion_type"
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
    if _YNN_FLAG not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {_YNN_FLAG}=REDUCE,INDIVIDUAL_DOT".strip()
    gc.set_threshold(50_000)  # Tracing makes millions of objects, and almost no garbage.
    if platform.libc_ver()[0] == "glibc":
        # Keep freed memory: otherwise every step maps and zeroes its temporaries afresh.
        # One arena would keep large ones too, but it fragments and slows small networks.
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_TOP_PAD, 1 << 26), (_M_MMAP_MAX, 0)):
            ctypes.CDLL(None).mallopt(option, value)
