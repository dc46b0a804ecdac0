"""Parameter validation, execution, formatting and file utilities."""
