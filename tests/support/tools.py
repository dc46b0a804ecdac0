"""External programs that some tests need."""

import os

import pytest


def skip_or_fail(reason):
    """Skip a test whose program is missing. CI sets LAMBDAFAIR_REQUIRE_TOOLS, and fails it."""
    if os.environ.get("LAMBDAFAIR_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)
