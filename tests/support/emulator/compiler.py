"""Building CUDA source for the CPU. Libraries are kept between runs, by a hash of what went in."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import platformdirs

HERE = Path(__file__).parent
COMPILER = shutil.which("g++") if sys.platform == "linux" else None
# As on a GPU: integers wrap, and nothing is fused. The kernels read keys and ids from one array.
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing"]
# For accesses.h.
_CHECKED = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs"]
_KERNEL = re.compile(r"^(?:(WIDE_)|\w+_)?KERNEL (\w+)\(", re.MULTILINE)


class Kernel(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("n_parameters", ctypes.c_int),
        ("kinds", ctypes.c_int * 16),
        ("sizes", ctypes.c_int * 16),
    )


def _build(source, flags, mode):
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    everything = " ".join([source, *headers, *_FLAGS, *flags])
    folder = platformdirs.user_cache_path("jtree") / "emulator"
    library = folder / f"{hashlib.sha256(everything.encode()).hexdigest()[:20]}.so"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")  # test processes may race
        command = [COMPILER, *_FLAGS, *flags, f"-I{HERE}", "-x", "c++", "-", "-o", partial]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        partial.replace(library)
    return ctypes.CDLL(str(library), mode)


@cache
def scheduler():
    library = _build((HERE / "scheduler.cpp").read_text(), ["-O2"], ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


@cache
def kernels_of(source):
    """Each kernel by name, with the block size that it is bounded to."""
    scheduler()
    found = _KERNEL.findall(source)
    exports = "".join(
        f'extern "C" EXPORTED EmulatedKernel emulated_{name} = emulate<{name}>({name});\n'
        for _, name in found
    ).replace("EXPORTED", '__attribute__((visibility("default"))) const')
    # Inline functions stay private: another file has the same names for another criterion.
    flags = ["-O1", "-fvisibility-inlines-hidden", *_CHECKED]
    library = _build(f'#include "cuda_on_cpu.h"\n{source}\n{exports}', flags, ctypes.RTLD_LOCAL)
    bounds = dict(re.findall(r"constexpr int MAX_(WIDE_)?THREADS = (\d+);", source))
    return {
        name: (Kernel.in_dll(library, f"emulated_{name}"), int(bounds[wide]))
        for wide, name in found
    }
