import os
import stat

import pytest

from lambdafair._utils.atomic_write import atomic_write

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write_text_atomically(path, text):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_atomic_write_failure_preserves_existing_file(tmp_path, failure):
    path = tmp_path / "model.json"
    write_text_atomically(path, "old")

    def write_partially():
        with atomic_write(path) as temporary_path:
            assert temporary_path.suffix == ".json"
            temporary_path.write_text("ha")
            raise failure

    with pytest.raises(failure):
        write_partially()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_atomic_write_permissions_match_open(tmp_path):
    plain, path = tmp_path / "plain", tmp_path / "atomic"
    plain.write_text("")
    write_text_atomically(path, "new")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    write_text_atomically(path, "newer")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (0o640, "newer")


@posix_only
def test_atomic_write_symlink_or_pipe_is_not_replaced(tmp_path):
    target, link, pipe = tmp_path / "target", tmp_path / "link", tmp_path / "pipe"
    link.symlink_to(target)
    write_text_atomically(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text_atomically(pipe, "piped")
        assert reader.read() == "piped"


def test_atomic_write_error_names_destination(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        write_text_atomically(tmp_path / "absent" / "model.json", "")
    with pytest.raises(IsADirectoryError, match="is a directory"):
        write_text_atomically(tmp_path, "")
