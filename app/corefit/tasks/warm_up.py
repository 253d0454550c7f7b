"""Load everything that a job may need, so that no request waits for it."""

import importlib
import pkgutil

from corefit import engine, tasks
from corefit.engine.kernels.compiler import load_module, module_names
from corefit.engine.threads import single_threaded_blas

_LAZY_LIBRARIES = ("scipy.optimize", "scipy.sparse", "scipy.spatial")
_NEEDS_AN_EXTRA = "corefit.tasks.cluster"


def warm_up() -> None:
    """Import modules and load kernels. It starts no thread, so the process may fork afterwards."""
    for package in (engine, tasks):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.startswith(_NEEDS_AN_EXTRA):
                importlib.import_module(module.name)
    for name in _LAZY_LIBRARIES:
        importlib.import_module(name)
    for name in module_names():
        load_module(name)
    with single_threaded_blas():  # its first use searches the loaded libraries
        pass
