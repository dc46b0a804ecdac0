"""The check that arguments whose rows are paired by position are in the same order."""

from typing import Any

import numpy as np
import pandas as pd


def check_row_order(**arguments: Any) -> None:
    """Raise if the pandas index of one argument is a permutation of another's.

    Pairing such rows by position would give each row another row's value. Each keyword names its
    argument in the message. Arguments without a pandas index are skipped.
    """
    indexes = [
        (name, value if isinstance(value, pd.Index) else value.index)
        for name, value in arguments.items()
        if isinstance(value, pd.Series | pd.DataFrame | pd.Index)
    ]
    for position, (name, index) in enumerate(indexes):
        for other_name, other_index in indexes[:position]:
            if _is_permutation(index, other_index):
                raise ValueError(
                    f"{other_name} and {name} have the same index in different orders. Pass "
                    f"{name}.loc[{other_name}.index] to match the rows by index, or "
                    f"{name}.to_numpy() to match them by position"
                )


def _is_permutation(first: pd.Index, second: pd.Index) -> bool:
    if len(first) != len(second) or first.equals(second):
        return False
    codes = first.append(second).factorize(use_na_sentinel=False)[0].reshape(2, -1)
    return not np.array_equal(*codes) and np.array_equal(*np.sort(codes))
