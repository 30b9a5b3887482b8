"""The file: a NumPy `.npz` archive of plain arrays, of which one holds a JSON header.

The message of a `FileFormatError` in this package is a clause that follows "Cannot load <path>:".
"""

import json
import math
import os
import pickle
import zipfile
from typing import Any, BinaryIO

import numpy as np

from tnet.backend.namespaces import Array
from tnet.errors import FileFormatError, TnetError
from tnet.graph.network import require_network
from tnet.io.estimators import is_estimator
from tnet.io.records import NUMERIC_KINDS, decode_record, encode_value
from tnet.io.writing import write_file

NETWORK_VERSION = 1
ESTIMATOR_VERSION = 2
"""Each kind of content has the version in which it last changed, so older readers accept more."""

ZIP_SIGNATURE = b"PK"


def save(path: str | os.PathLike[str], subject: Any) -> None:
    """Write a network or a fitted estimator to exactly this path.

    The write is atomic, so a failed save leaves an existing file unchanged. An existing file keeps
    its owner, group, mode and links.

    Parameters
    ----------
    path : str or path-like
        A new or regular file. A symbolic link is followed.
    subject : Network or estimator
        What to save.

    Raises
    ------
    ArgumentError
        If `path` is a FIFO, a socket or a device, or if `subject` is unfitted or holds a function.
    OSError
        If `path` is a directory, or cannot be written.

    Notes
    -----
    A file that has hard links, or an owner that this process may not assign, is overwritten in
    place once the new content is complete. Only a failure during that copy can damage it.

    Examples
    --------
    >>> import os, tempfile, tnet
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(f"{directory}/ring.npz", tnet.random(tnet.patterns.ring(3), 2, rank=2))
    ...     os.listdir(directory)
    ['ring.npz']
    """
    arrays: list[Array] = []
    content = encode_value(_require_saveable(subject), arrays)
    version = ESTIMATOR_VERSION if is_estimator(subject) else NETWORK_VERSION
    header = json.dumps({"format": "tnet", "version": version, "content": content})
    members: dict[str, Any] = {"header": np.frombuffer(header.encode(), np.uint8)}
    members |= {str(k): array for k, array in enumerate(arrays)}
    write_file(path, lambda file: np.savez(file, **members))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    Network or estimator
        What was saved, with NumPy arrays.

    Raises
    ------
    FileFormatError
        If the file is damaged, of another format, pickled, or of a newer version.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import tempfile, tnet
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(f"{directory}/ring.npz", tnet.random(tnet.patterns.ring(3), 2, rank=2))
    ...     load(f"{directory}/ring.npz").shape
    (2, 2, 2)
    """
    with open(path, "rb") as file:
        signature = file.read(len(ZIP_SIGNATURE))
        try:
            _check_signature(signature)
            return _read_archive(file)
        except TnetError as error:
            raise FileFormatError(f"Cannot load {path}: {error}") from error
        except MemoryError:
            raise
        except Exception as error:  # The archive and JSON readers raise many unrelated types.
            cause = f"it is cut short or damaged ({type(error).__name__}: {error})."
            raise FileFormatError(f"Cannot load {path}: {cause}") from error


def _require_saveable(subject: Any) -> Any:
    return subject if is_estimator(subject) else require_network(subject)


def _check_signature(signature: bytes) -> None:
    if signature.startswith(pickle.PROTO):
        raise FileFormatError("it is a pickle, which could run code, and so not a tnet file.")
    if signature != ZIP_SIGNATURE:
        raise FileFormatError("it is not a ZIP archive, and so not a tnet file.")


def _read_archive(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    unread_members = set(archive.namelist())
    if "header.npy" not in unread_members:
        raise FileFormatError("it has no header, and so is not a tnet file.")
    if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
        raise FileFormatError("its members are larger than the file, or have been compressed.")
    header = json.loads(_read_member(archive, "header").tobytes())
    _check_header(header)

    def read_array_once(index: int) -> Array:
        # A header that repeats an index must not multiply the memory that the file takes.
        unread_members.remove(f"{index}.npy")
        return _read_member(archive, str(index))

    return _require_saveable(decode_record(header["content"], read_array_once))


def _check_header(header: dict[str, Any]) -> None:
    if header["format"] != "tnet":
        raise FileFormatError(f"its header has format {header['format']!r}, not 'tnet'.")
    max_version = NETWORK_VERSION if "network" in header.get("content", ()) else ESTIMATOR_VERSION
    if header["version"] not in range(1, max_version + 1):
        raise FileFormatError(
            f"its format has version {header['version']}, and this tnet reads such content up to "
            f"version {max_version}. Upgrade tnet."
        )


def _read_member(archive: zipfile.ZipFile, name: str) -> Array:
    """Return an array in native byte order. Its dtype and size are checked before allocation."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in NUMERIC_KINDS:
            raise FileFormatError(f"array {name} holds pickled objects or text, not numbers.")
        if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise FileFormatError(f"array {name} has shape {shape}, which its data do not fill.")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
