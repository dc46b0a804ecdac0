"""The `lambdafair` command."""

from lambdafair._cli.entry_point import main, run_process

__all__ = ["main", "run_process"]
