"""Exit statuses, and printing with control characters escaped."""

import sys

from lambdafair._utils.formatting import escape_control_characters

EXIT_SUCCESS, EXIT_BELOW_THRESHOLD, EXIT_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = (
    0,
    1,
    2,
    130,
    141,
)


def print_diagnostic(level: str, message: str) -> None:
    for line in message.split("\n"):
        print(f"lambdafair: {level}: {escape_control_characters(line)}", file=sys.stderr)


def print_output(text: str) -> None:
    print("\n".join(map(escape_control_characters, text.split("\n"))))
