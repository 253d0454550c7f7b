"""Key the compiled kernels on all of their sources. This module does not import Numba.

Numba stamps a kernel with its own file only, although helpers from other files are compiled
into it. It names a cache file after the function, so a fingerprint in that name covers the rest.
"""

import hashlib
import os
from functools import cache
from pathlib import Path

ENGINE = Path(__file__).parents[1]


def kernel_files() -> list[Path]:
    """List the shared kernels, and those that a shape keeps in its own folder."""
    return sorted([*ENGINE.glob("kernels/[a-z]*.py"), *ENGINE.glob("shapes/*/kernels.py")])


@cache
def fingerprint() -> str:
    """Digest every file that a kernel can take code or constants from."""
    sources = [*kernel_files(), ENGINE / "arrays.py", ENGINE / "rounding.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def is_cold() -> bool:
    """Tell whether these sources have yet to be compiled. A wrong guess only costs time."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or ENGINE / "kernels")
    return next(folder.rglob(f"*_{fingerprint()}-*.nbi"), None) is None


def remove_stale() -> None:
    """Delete other versions' machine code from beside the package. Other caches may be shared."""
    for path in ENGINE.rglob("*.nb[ic]"):
        if fingerprint() not in path.name and os.access(path.parent, os.W_OK):
            path.unlink(missing_ok=True)
