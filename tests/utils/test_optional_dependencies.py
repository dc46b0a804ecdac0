import json

import pytest

from lambdafair._utils.optional_dependencies import import_extra


def test_import_extra_installed_module_is_returned():
    assert import_extra("json", extra="plots", purpose="Plotting") is json


def test_import_extra_missing_module_error_names_extra():
    with pytest.raises(ImportError, match=r"Plotting needs not_installed\..*lambdafair\[plots\]"):
        import_extra("not_installed.pyplot", extra="plots", purpose="Plotting")
