import os
from importlib.metadata import version

import jax
import pytest

import foliax


@pytest.fixture
def settings(monkeypatch):
    """What would be set in JAX, which other tests should not inherit."""
    found = {}
    monkeypatch.setattr(jax.config, "update", found.__setitem__)
    return found


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_cache_is_private_and_keyed(tmp_path, settings):
    folder = foliax.use_compile_cache(tmp_path)
    assert settings["jax_compilation_cache_dir"] == str(folder)
    assert version("jaxlib") in folder.name
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    with pytest.raises(foliax.InputError, match="other users"):
        foliax.use_compile_cache(tmp_path)


def test_a_tilde_means_the_home_folder(tmp_path, settings, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert foliax.use_compile_cache("~/cache").parent == tmp_path / "home" / "cache"
