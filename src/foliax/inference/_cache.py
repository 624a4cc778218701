"""Compiled programs kept on disk."""

import hashlib
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import jax
import platformdirs

from foliax.errors import InputError


def use_compile_cache(directory: str | os.PathLike[str] | None = None) -> Path:
    """Keep compiled programs on disk, so that later processes start sooner.

    This turns on JAX's persistent cache for the whole process, which is why importing
    foliax does not. Programs go to a folder under `directory` (by default the user's
    cache folder) that is named after the processor and the jaxlib version, and that
    only its owner can open: a cached program is machine code. Returns that folder.
    """
    processor = hashlib.sha256(_processor().encode()).hexdigest()[:12]
    name = f"jaxlib-{version('jaxlib')}-{platform.machine()}-{processor}"
    parent = Path(directory or platformdirs.user_cache_path("foliax"))
    folder = parent.expanduser() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise InputError(
            f"The compile cache {folder} is open to other users. Delete it, or make it "
            "yours alone."
        )
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return folder


def _processor() -> str:
    """Its model and instruction sets, which Python knows only outside Linux."""
    if platform.system() != "Linux":
        return platform.processor()
    lines = re.findall(
        r"^(?:model name|flags|Features|CPU part).*",
        Path("/proc/cpuinfo").read_text(),
        re.MULTILINE,
    )
    return "".join(sorted(set(lines)))
