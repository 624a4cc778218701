import os

import pytest

from foliax._files import check_writable, replacing
from foliax.errors import InputError


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    check_writable(tmp_path / "b")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_is_written_through_and_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "a").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as partial:
        partial.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        check_writable(pipe)


def test_a_path_that_cannot_be_a_file_is_named(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(InputError, match="folder does not exist"):
        check_writable(tmp_path / "absent" / "a")
