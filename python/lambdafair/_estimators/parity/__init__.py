"""The `min_p_rule` parameter: its inputs, its verification and its messages."""
