"""Saving changes the content of a regular file, and nothing else."""

import errno
import os
import stat

import pytest
from oracle import build_train

import tnet

pytestmark = pytest.mark.skipif(os.name != "posix", reason="These are properties of POSIX files.")
NETWORK = build_train(3, 2, 2)
needs_root = pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="Only root can give a file to another user."
)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    return path


def assert_network_is_saved(path):
    assert tnet.distance(tnet.load(path), NETWORK) < 1e-12
    assert not list(path.parent.glob(".*"))


def test_a_fifo_raises_also_behind_a_symbolic_link(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    link = tmp_path / "link"
    link.symlink_to(fifo)
    for target in (fifo, link):
        with pytest.raises(tnet.TnetError, match="FIFO"):
            tnet.save(target, NETWORK)
    assert fifo.is_fifo() and link.is_symlink() and len(list(tmp_path.iterdir())) == 2


def test_a_directory_raises(tmp_path):
    with pytest.raises(IsADirectoryError):
        tnet.save(tmp_path, NETWORK)


@pytest.mark.parametrize("exists", [True, False])
def test_a_symbolic_link_is_followed(path, exists):
    link = path.with_name("link")
    link.symlink_to(path)
    if not exists:
        path.unlink()
    tnet.save(link, NETWORK)
    assert link.is_symlink()
    assert_network_is_saved(path)


@pytest.mark.parametrize("old_size", [1, 100_000])
def test_hard_links_are_preserved(path, old_size):
    path.write_bytes(bytes(old_size))
    link = path.with_name("link")
    link.hardlink_to(path)
    tnet.save(path, NETWORK)
    assert link.samefile(path)
    assert_network_is_saved(link)


def test_a_full_disk_leaves_a_hard_linked_file_unchanged(path, monkeypatch):
    def raise_no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.with_name("link").hardlink_to(path)
    monkeypatch.setattr(os, "posix_fallocate", raise_no_space, raising=False)
    with pytest.raises(OSError, match="No space"):
        tnet.save(path, NETWORK)
    assert path.read_bytes() == b"old"


def test_the_mode_is_kept_and_a_new_file_follows_the_umask(path):
    new_path = path.with_name("new")
    new_path.touch()
    default_mode = new_path.stat().st_mode
    new_path.unlink()
    path.chmod(0o640)
    os.utime(path, (0, 0))
    for target in (path, new_path):
        tnet.save(target, NETWORK)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640 and path.stat().st_mtime > 0
    assert new_path.stat().st_mode == default_mode


@needs_root
@pytest.mark.parametrize("may_chown", [True, False])
def test_the_owner_and_group_are_kept(path, monkeypatch, may_chown):
    def raise_permission_error(*arguments):
        raise PermissionError

    os.chown(path, 1234, 5678)
    path.chmod(0o664)
    inode = path.stat().st_ino
    if not may_chown:
        monkeypatch.setattr(os, "chown", raise_permission_error)
    tnet.save(path, NETWORK)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o664)
    assert (status.st_ino != inode) == may_chown
    assert_network_is_saved(path)
