"""Messages with one wording for Python and another for the command line."""

from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


@dataclass(frozen=True)
class Term:
    """A parameter name or a piece of advice, as each interface spells it."""

    python: str
    command: str


class Message(str):
    """The Python wording, as a `str`. `command` holds the wording for the command line."""

    command: str

    def __new__(cls, python: str, command: str | None = None) -> Self:
        message = super().__new__(cls, python)
        message.command = python if command is None else command
        return message


def compose_message(template: Template) -> Message:
    """Format a template like an f-string, spelling each `Term` or `Message` in it both ways.

    Other values, such as column names, are inserted unchanged into both wordings.
    """
    python, command = [], []
    for part in template:
        if isinstance(part, str):
            texts = part, part
        elif isinstance(part.value, Term):
            texts = part.value.python, part.value.command
        elif isinstance(part.value, Message):
            texts = part.value, part.value.command
        else:
            text = format(convert(part.value, part.conversion), part.format_spec)
            texts = text, text
        python.append(texts[0])
        command.append(texts[1])
    return Message("".join(python), "".join(command))


def join_messages(separator: str, messages: list[str]) -> Message:
    return Message(separator.join(messages), separator.join(map(get_command_wording, messages)))


def get_command_wording(source: str | BaseException) -> str:
    """The text of a message, or of an exception or warning that carries one, for the command."""
    if isinstance(source, BaseException) and len(source.args) == 1:
        source = source.args[0] if isinstance(source.args[0], Message) else source
    return source.command if isinstance(source, Message) else str(source)


CATEGORICAL = Term("`categorical`", "--categorical")
CUTOFF = Term("cutoff", "--cutoff")
MIN_FAIRNESS = Term("min_fairness", "--min-fairness")
N_JOBS = Term("n_jobs", "--jobs")
POS_LABEL = Term("pos_label", "--favourable")
POS_OUTCOME = Term("pos_outcome", "--favourable-outcome")
Y = Term("y", "--target")
Y_PRED = Term("y_pred", "--decision")
Y_TRUE = Term("y_true", "--target")
