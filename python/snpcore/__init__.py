"""Case-control SNP studies: association, risk prediction and nested validation."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the command starts without numpy and pandas.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` and `help` must not need matplotlib or the optional scikit-learn.
__all__ = [name for name in _names if name not in ("__version__", "plot", "sklearn")]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
