"""Writing a file so that only its content changes, and a failure changes nothing."""

import os
import shutil
import stat
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tnet.errors import ArgumentError

DEFAULT_MODE = 0o666
"""The mode of a new file, before the umask is applied."""

PRIVATE_MODE = 0o600
"""The mode of an existing file's new content, until it has that file's permissions."""


def write_file(path: str | os.PathLike[str], write_content: Callable[[BinaryIO], None]) -> None:
    """Call `write_content` on a temporary file, and rename that to the target of `path`.

    Renaming cannot keep hard links, or an owner that this process may not assign. Then the
    finished content is copied into the existing file instead.
    """
    status = _get_status(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.tnet")
    mode = DEFAULT_MODE if status is None else PRIVATE_MODE
    try:
        with open(temporary, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            write_content(file)
            file.flush()
            if status is not None:
                if status.st_nlink > 1 or not _copy_owner(status, temporary):
                    _overwrite_file(file, target)
                    return
                shutil.copystat(target, temporary)  # The mode, and access control lists.
                os.utime(temporary)  # `copystat` also copies the old modification time.
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _get_status(path: str | os.PathLike[str]) -> os.stat_result | None:
    """Return the status of the regular file at `path`, or None if there is no file."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(f"path {os.fspath(path)!r} is a directory. Give a file name.")
    if not stat.S_ISREG(status.st_mode):
        raise ArgumentError(
            f"path {os.fspath(path)!r} is a FIFO, a socket or a device. Save to a regular file, "
            "and copy that."
        )
    return status


def _copy_owner(status: os.stat_result, path: Path) -> bool:
    """Give `path` the owner and group in `status`, and return whether that was permitted."""
    current = path.stat()
    if (current.st_uid, current.st_gid) != (status.st_uid, status.st_gid):
        try:
            os.chown(path, status.st_uid, status.st_gid)
        except OSError:
            return False
    return True


def _overwrite_file(source: BinaryIO, target: Path) -> None:
    """Copy `source` into `target`. The file grows first, so a full disk leaves its content."""
    with target.open("r+b") as file:
        old_size = file.seek(0, os.SEEK_END)
        new_size = source.seek(0, os.SEEK_END)
        if new_size > old_size and hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), old_size, new_size - old_size)
            except OSError:
                file.truncate(old_size)
                raise
        source.seek(0)
        file.seek(0)
        shutil.copyfileobj(source, file)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
