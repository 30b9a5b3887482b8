"""The memory limit that Linux control groups, and so containers, put on this process."""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

FILESYSTEM_ROOT = Path("/")

DEFAULT_MOUNTS = ((2, "/", "/sys/fs/cgroup"), (1, "/", "/sys/fs/cgroup/memory"))
"""The version, root cgroup and mount point of each hierarchy, for when /proc does not list it."""

LIMIT_PATTERNS = {
    1: {
        "memory.limit_in_bytes": r"^(\d+)$",
        # This one includes the ancestors that a container's mount hides.
        "memory.stat": r"^hierarchical_memory_limit (\d+)$",
    },
    2: {"memory.max": r"^(\d+)$", "memory.high": r"^(\d+)$"},
}
"""By cgroup version, the files that hold a limit in bytes. An unlimited group holds "max"."""


def read_cgroup_memory_limit() -> float:
    """Return the smallest limit in bytes of this process's cgroup and its ancestors, or `inf`."""
    groups = _read_memberships()
    limits = [math.inf]
    for version, root, mount_point in dict.fromkeys([*DEFAULT_MOUNTS, *_read_mounts()]):
        group = PurePosixPath(groups.get(version, root))
        if not group.is_relative_to(root) or ".." in group.parts:
            continue  # The process is outside the subtree that this mount shows.
        relative_path = group.relative_to(root)
        for directory in (relative_path, *relative_path.parents):
            for file_name, pattern in LIMIT_PATTERNS[version].items():
                text = _read_text(PurePosixPath(mount_point, directory, file_name))
                limits += map(float, re.findall(pattern, text, re.MULTILINE))
    return min(limits)


def _read_memberships() -> dict[int, str]:
    """Return, by cgroup version, the path of the group that accounts for this process's memory."""
    groups = {}
    memberships = re.findall(r"^\d+:(.*?):(.*)$", _read_text("/proc/self/cgroup"), re.MULTILINE)
    for controllers, path in memberships:
        if not controllers:
            groups[2] = path
        elif "memory" in controllers.split(","):
            groups[1] = path
    return groups


def _read_mounts() -> Iterator[tuple[int, str, str]]:
    """Yield the version, root cgroup and mount point of each mounted memory hierarchy."""
    pattern = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    mounts = re.findall(pattern, _read_text("/proc/self/mountinfo"), re.MULTILINE)
    for root, mount_point, filesystem, options in mounts:
        if filesystem == "cgroup2":
            yield 2, root, mount_point
        elif "memory" in options.split(","):
            yield 1, root, mount_point


def _read_text(path: str | PurePosixPath) -> str:
    """Return the content of a file, or "" if it is missing or unreadable, as on other systems."""
    try:
        return (FILESYSTEM_ROOT / str(path).lstrip("/")).read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
