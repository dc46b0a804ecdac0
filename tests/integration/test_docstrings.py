"""The examples in the docstrings of public objects pass as doctests."""

import doctest

import matplotlib.pyplot as plt
import pytest

from check_docstrings import find_errors, iter_public_objects

# Keyed by docstring, so that an inherited method's example runs once.
EXAMPLES = {
    value.__doc__: path for path, value in iter_public_objects() if ">>>" in (value.__doc__ or "")
}


@pytest.mark.parametrize("docstring", EXAMPLES, ids=EXAMPLES.get)
def test_docstring_example_prints_expected_output(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    example = doctest.DocTestParser().get_doctest(docstring, {}, EXAMPLES[docstring], None, 0)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    result = runner.run(example)
    plt.close("all")
    assert result.failed == 0


def test_find_errors_incomplete_docstring_reports_each_error():
    def scale(value, factor=2):
        """Multiply.

        Parameters
        ----------
        factor : int, default=3
            The multiplier.
        """
        return value * factor

    assert [error.split()[0] for error in find_errors(scale)] == ["PR01", "RT01", "EX01", "factor"]
