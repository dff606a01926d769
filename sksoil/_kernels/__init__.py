"""Compiled loops over plain arrays. Callers own units, shapes and validation."""

import atexit
import os
import shutil
import tempfile
from functools import partial

import numba


def _can_cache() -> bool:
    """Tell whether numba finds a writable folder for the code in this package."""
    try:
        numba.njit(_can_cache, cache=True)
    except RuntimeError:
        return False
    return True


def _find_cache() -> bool:
    """Give numba a temporary cache if it has no other, and tell whether it now has one."""
    if _can_cache():
        return True
    # Switching our own cache off is not enough: pyflwdir does not import without one.
    try:
        folder = tempfile.mkdtemp(prefix="sksoil-")
    except OSError:
        return False
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = folder  # worker processes share it
    numba.config.reload_config()
    return True


_compile = partial(numba.njit, nogil=True, cache=_find_cache(), error_model="numpy")

# Fused multiply-add is the only liberty taken: NaN and the order of sums keep their meaning.
kernel = _compile(fastmath={"contract"})
# For sums over finite numbers, which vectorise only if they may be reordered.
summing_kernel = _compile(fastmath={"contract", "reassoc"})
