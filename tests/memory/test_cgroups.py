"""The default memory limit in containers, whose /proc and /sys are temporary directories here."""

import psutil
import pytest

import tnet
from tnet.memory import cgroups
from tnet.memory.limits import get_default_memory_limit

LIMIT = 200_000_000
V1_UNLIMITED = 9223372036854771712
MEMBERSHIP = "proc/self/cgroup"
MOUNTS = "proc/self/mountinfo"

CONTAINERS = {
    "v2": {MEMBERSHIP: "0::/", "sys/fs/cgroup/memory.max": LIMIT},
    "v2 without /proc": {"sys/fs/cgroup/memory.max": LIMIT},
    "v2 throttled": {"sys/fs/cgroup/memory.max": "max", "sys/fs/cgroup/memory.high": LIMIT},
    "v2 limited by an ancestor": {
        MEMBERSHIP: "0::/pod/job/step",
        "sys/fs/cgroup/pod/memory.max": LIMIT,
        "sys/fs/cgroup/pod/job/memory.max": 2 * LIMIT,
        "sys/fs/cgroup/pod/job/step/memory.max": "max",
        "sys/fs/cgroup/sibling/memory.max": LIMIT // 2,
    },
    "v2 mounted elsewhere": {
        MEMBERSHIP: "0::/job:1",
        MOUNTS: "30 23 0:26 / /groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
        "groups/job:1/memory.max": LIMIT,
    },
    "v1 with the host's path": {
        MEMBERSHIP: "5:cpu:/other\n4:memory:/docker/abc\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": LIMIT,
    },
    "v1 nested below the mount's root": {
        MEMBERSHIP: "4:cpu,memory:/docker/abc/job",
        MOUNTS: "40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,cpu,memory",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": V1_UNLIMITED,
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": LIMIT,
    },
    "v1 limited by a hidden ancestor": {
        MEMBERSHIP: "4:memory:/pod/abc",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": V1_UNLIMITED,
        "sys/fs/cgroup/memory/memory.stat": f"cache 1\nhierarchical_memory_limit {LIMIT}\nrss 2",
    },
}


@pytest.fixture
def filesystem_root(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "FILESYSTEM_ROOT", tmp_path)
    return tmp_path


def write_files(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_default_is_half_of_the_cgroup_limit(container, filesystem_root):
    write_files(filesystem_root, CONTAINERS[container])
    assert get_default_memory_limit() == LIMIT / 2


@pytest.mark.parametrize(
    "files",
    [
        {},
        {MEMBERSHIP: "0::/", "sys/fs/cgroup/memory.max": "max"},
        {MEMBERSHIP: "4:memory:/", "sys/fs/cgroup/memory/memory.limit_in_bytes": V1_UNLIMITED},
        {MEMBERSHIP: "0::/../outside", "sys/fs/cgroup/memory.max": LIMIT},
        {MEMBERSHIP: "", "sys/fs/cgroup/memory.max": ""},
    ],
)
def test_without_a_limit_the_default_is_half_of_the_host_memory(files, filesystem_root):
    write_files(filesystem_root, files)
    assert get_default_memory_limit() == psutil.virtual_memory().total / 2


def test_an_allocation_above_the_cgroup_limit_raises(filesystem_root):
    write_files(filesystem_root, CONTAINERS["v2"])
    with pytest.raises(MemoryError, match="the limit is 100 MB"):
        tnet.random(tnet.patterns.chain(2), 4000, 4000)
    with pytest.raises(MemoryError, match="134 MB"):
        tnet.contract(tnet.random(tnet.patterns.chain(24), 2, 1))
