"""`python -m lambdafair` is the `lambdafair` command."""

from lambdafair._cli import run_process

if __name__ == "__main__":
    raise SystemExit(run_process())
