"""What the operating system allows this process: CPUs and memory."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")
FORKED_WITHOUT_EXEC = 0x40
ALWAYS_AFFORDABLE_BYTES = 32 << 20


def is_forked() -> bool:
    """Whether this process is a fork that has not started a new program since. Known on Linux only."""
    fields = _read(PROC / "self/stat").rpartition(")")[2].split()
    return len(fields) > 6 and bool(int(fields[6]) & FORKED_WITHOUT_EXEC)


def cpu_quota() -> int | None:
    """The CPUs that the cgroup quota amounts to, rounded up."""
    quotas = []
    for folder in _cgroup_folders("cpu"):
        words = _read(folder / "cpu.max").split() or [
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        ]
        if all(word.isdigit() for word in words):
            quotas.append(max(1, math.ceil(int(words[0]) / int(words[1]))))
    return min(quotas, default=None)


def check_memory(needed: int) -> None:
    """Raises before an allocation that could get the process killed once it is touched."""
    if needed > ALWAYS_AFFORDABLE_BYTES and needed > (available := available_memory()):
        raise MemoryError(
            f"this model needs {needed / 2**30:,.2f} GiB of memory, and {available / 2**30:,.2f} GiB is "
            "available. Use a smaller dim, fewer channels or outputs, a pool, or fewer threads."
        )


def available_memory() -> int:
    limits = [sys.maxsize]
    if (kibibytes := _field(PROC / "meminfo", "MemAvailable:")) is not None:
        limits.append(1024 * kibibytes)
    elif "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if (address_space := _field(PROC / "self/limits", "Max address space")) is not None:
        limits.append(address_space - 1024 * (_field(PROC / "self/status", "VmSize:") or 0))
    for folder in _cgroup_folders("memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            # The page cache counts towards a cgroup's usage, but gives way.
            statistics = folder / "memory.stat"
            limits.append(int(limit) - (_field(statistics, "anon ") or _field(statistics, "total_rss ") or 0))
    return max(0, min(limits))


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 1 or 2."""
    for line in _read(PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            relative = Path(path.lstrip("/"))
            for folder in (relative, *relative.parents):
                yield CGROUPS / (controller if controllers else "") / folder


def _field(path: Path, label: str) -> int | None:
    for line in _read(path).splitlines():
        if line.startswith(label) and (word := line[len(label) :].split()[0]).isdigit():
            return int(word)
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
