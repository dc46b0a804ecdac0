"""Import the optional dependencies, naming the extra to install when one is absent."""

import importlib
from types import ModuleType


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, which `lambdafair[extra]` provides; `purpose` opens the error message.

    >>> pyplot = import_extra("matplotlib.pyplot", extra="plots", purpose="Plotting")
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{purpose} needs {error.name}. Install it with: pip install "lambdafair[{extra}]"',
            name=error.name,
        ) from error
