"""Atomic file writes."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if the block succeeds.

    On any failure, Ctrl-C included, the old file is unchanged. As with `open`, a new file gets
    the umask's permissions, an existing one keeps its own, a read-only one raises and a
    symbolic link is followed. The yielded path has the same suffix as `path`, for writers that
    choose a format by it.

    >>> with atomic_write("report.html") as temporary_path:  # doctest: +SKIP
    ...     temporary_path.write_text(page, encoding="utf-8")
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a directory")
    if path.exists() and not path.is_file():
        # A pipe or device such as /dev/stdout has no old content, and must not be replaced.
        yield path
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")

    target = path.resolve()
    temporary_path = target.with_name(f".tmp-{secrets.token_hex(8)}{path.suffix}")
    try:
        # Not `tempfile`, whose files are readable by their owner alone.
        temporary_path.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        # Before writing, so that a private file's new content is never readable by others.
        _copy_permissions(target, temporary_path)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        # Again, since some writers replace the file they are given.
        _copy_permissions(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(target: Path, temporary_path: Path) -> None:
    if target.exists():
        shutil.copymode(target, temporary_path)
