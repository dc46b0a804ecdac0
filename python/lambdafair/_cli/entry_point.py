"""Runs a command, and maps its errors to an exit status."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from lambdafair._cli.output import EXIT_BROKEN_PIPE, EXIT_ERROR, EXIT_INTERRUPTED, print_diagnostic
from lambdafair._cli.parser import build_parser
from lambdafair._utils.messages import get_command_wording


def run_process() -> int:
    """`main`, for a process that ends with it."""
    # Garbage collection would only traverse library objects, at import and again at exit.
    gc.disable()
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 on success, 1 if an audit did not pass, and 2 on an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: print_diagnostic(
                "warning", get_command_wording(message)
            )
            # Imported late, so that --help and mistyped options return immediately.
            status = import_module(f"{__package__}.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. The flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except OSError as error:
        print_diagnostic(
            "error", f"{error.filename}: {error.strerror}" if error.filename else str(error)
        )
        return EXIT_ERROR
    except (ValueError, TypeError, ModuleNotFoundError, MemoryError) as error:
        print_diagnostic("error", get_command_wording(error) or "out of memory")
        return EXIT_ERROR
    except BaseException as error:
        # A Rust panic is not an Exception. Uncaught, either would exit with EXIT_BELOW_THRESHOLD.
        print_diagnostic(
            "error", f"unexpected {type(error).__name__}: {get_command_wording(error)}"
        )
        return EXIT_ERROR
    return status
