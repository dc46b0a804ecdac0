"""Which labels of a protected feature are non-responses."""

import pytest

from lambdafair._data.groups import read_group_column

NON_RESPONSES = [
    "XNA", "Unidentified", "Not indicated", "Not identified", "Not Sure", "N/A - entity",
    "Not Specified by applicant",
]  # fmt: skip
GROUPS = ["None", "Other", "Asian, not specified", "Not identified as Hispanic", "N.A. Indian"]


@pytest.mark.parametrize("label", NON_RESPONSES + GROUPS)
def test_read_group_column_only_non_response_is_unknown(label):
    assert (read_group_column("group", ["a", label]).codes[1] == -1) == (label in NON_RESPONSES)
