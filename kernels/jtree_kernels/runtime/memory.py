"""Refusing work that cannot fit in memory before it starts."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 2**24  # asking the system would take longer than such work does
SMALLER_TREE = (
    "Lower max_depth or max_leaf_nodes, or raise min_samples_leaf. Every node stores a number for "
    "each class: if y is a quantity, use a regressor."
)
_CGROUP = Path("/sys/fs/cgroup")
# A container's limit, its use, and the part of that use which is cache; cgroups v2, then v1.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", ""),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_",
    ),
)


def available_memory() -> int:
    """The bytes that this process can still take, under its container's and its own limits."""
    import psutil

    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
    for *files, prefix in _CGROUP_FILES:
        with suppress(OSError, ValueError, KeyError):  # no such cgroup, or its limit is "max"
            cap, use, statistics = ((_CGROUP / file).read_text() for file in files)
            counts = dict(line.split() for line in statistics.splitlines())
            cache = int(counts[f"{prefix}inactive_file"]) + int(counts[f"{prefix}active_file"])
            room.append(int(cap) - int(use) + cache)
    return max(0, min(room))


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def require_memory(n_bytes: float, work: str, remedy: str) -> None:
    """Raise MemoryError, as "`work` needs 12.0 GB, but ... `remedy`", unless the bytes are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise MemoryError(
            f"{work} needs {_size(n_bytes)}, but {_size(available)} of memory is free. {remedy}"
        )
