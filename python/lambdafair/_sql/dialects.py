"""Literals, identifiers and functions, as each database spells them."""

import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

# A driver or a server setting could read these as a placeholder, an escape or a line ending.
_UNSAFE_CHARACTER = re.compile(r"([\x00-\x1f\x7f-\xa0\u2000-\u202f\\%:])")
_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Dialect(ABC):
    """The defaults are standard SQL. Methods take and return expressions, unless they quote."""

    name: ClassVar[str]
    double_type: ClassVar[str] = "DOUBLE PRECISION"
    # Orders text by code point, whatever the column's collation.
    collation: ClassVar[str] = '"C"'
    chr_function: ClassVar[str] = "chr"
    greatest_function: ClassVar[str] = "greatest"
    # Ends a subquery, so that the planner does not copy its expressions to each of their uses.
    optimization_fence: ClassVar[str] = ""
    supports_nul: ClassVar[bool] = True

    def quote_identifier(self, name: str) -> str:
        if not name or "\0" in name:
            raise ValueError(f"{name!r} cannot be an SQL name: it is empty or contains NUL")
        return '"' + name.replace('"', '""') + '"'

    def fold_identifier(self, name: str) -> bytes:
        """The key by which the database compares quoted identifiers."""
        return name.translate(_ASCII_LOWERCASE).encode()

    def quote_text(self, text: str) -> str:
        if "\0" in text and not self.supports_nul:
            raise ValueError(f"{self.name} text cannot contain NUL, as {text!r} does")
        parts = [
            f"{self.chr_function}({ord(part)})"
            if index % 2
            else "'" + part.replace("'", "''") + "'"
            for index, part in enumerate(_UNSAFE_CHARACTER.split(text))
            if part
        ]
        return join_balanced("||", parts or ["''"])

    def quote_number(self, number: float) -> str:
        # Without an exponent, the literal would be a DECIMAL or an INTEGER.
        text = repr(float(number))
        text = text if "e" in text else f"{text}e0"
        return f"({text})" if text.startswith("-") else text

    def cast_to_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    def build_greatest(self, values: Sequence[str]) -> str:
        return reduce_balanced(lambda a, b: f"{self.greatest_function}({a}, {b})", values)

    def build_number(self, column: str) -> str:
        """A column as a double, with NULL for NaN and infinity for what is not a number."""
        return f"nullif({self.cast_to_double(column)}, {self.cast_to_double("'NaN'")})"

    @abstractmethod
    def build_is_text(self, column: str) -> str: ...

    @abstractmethod
    def build_normalized_text(self, text: str, replacements: Mapping[str, str]) -> str:
        """Lower ASCII letters, replace these characters, collapse and trim spaces, and compose."""

    def _build_translation(self, text: str, replacements: Mapping[str, str]) -> str:
        single = {old: new for old, new in replacements.items() if len(new) == 1}
        single |= dict(zip(string.ascii_uppercase, string.ascii_lowercase, strict=True))
        old, new = (self.quote_text("".join(side)) for side in (single, single.values()))
        text = f"translate({text}, {old}, {new})"
        text = self._build_replacements(text, [p for p in replacements.items() if len(p[1]) > 1])
        return f"trim(regexp_replace({text}, '  +', ' ', 'g'), ' ')"

    def _build_replacements(self, text: str, pairs: Iterable[tuple[str, str]]) -> str:
        for old, new in pairs:
            text = f"replace({text}, {self.quote_text(old)}, {self.quote_text(new)})"
        return text


class DuckDB(Dialect):
    name = "duckdb"

    def build_is_text(self, column: str) -> str:
        return f"typeof({column}) = 'VARCHAR'"

    def build_normalized_text(self, text: str, replacements: Mapping[str, str]) -> str:
        # `nfc_normalize` stops at NUL. Tabs are spaces by now, so one can stand in for it.
        text = f"replace({self._build_translation(text, replacements)}, chr(0), chr(9))"
        return f"replace(nfc_normalize({text}), chr(9), chr(0))"


class PostgreSQL(Dialect):
    name = "postgresql"
    optimization_fence = " OFFSET 0"
    supports_nul = False

    def fold_identifier(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def quote_number(self, number: float) -> str:
        return f"float8 '{float(number)!r}'"

    def build_is_text(self, column: str) -> str:
        return f"pg_typeof({column}) IN ('text', 'varchar', 'bpchar')"

    def build_normalized_text(self, text: str, replacements: Mapping[str, str]) -> str:
        return f"normalize({self._build_translation(text, replacements)}, NFC)"


class SQLite(Dialect):
    name = "sqlite"
    double_type = "REAL"
    # Unlike BINARY, it compares UTF-8 bytes in a UTF-16 database too.
    collation = "RTRIM"
    chr_function = "char"
    greatest_function = "max"
    optimization_fence = " LIMIT -1 OFFSET 0"

    def build_number(self, column: str) -> str:
        # CAST reads any text as 0. The comparison converts only well-formed numbers.
        number = self.cast_to_double(column)
        return (
            f"CASE WHEN typeof({column}) IN ('integer', 'null') OR {number} = {column} "
            f"THEN {number} ELSE 9e999 END"
        )

    def build_is_text(self, column: str) -> str:
        return f"typeof({column}) = 'text'"

    def build_normalized_text(self, text: str, replacements: Mapping[str, str]) -> str:
        # There are no regular expressions. Tabs are spaces by now, so one can mark each space.
        pairs = [*replacements.items(), (" ", " \t"), ("\t ", ""), ("\t", "")]
        return f"trim({self._build_replacements(f'lower({text})', pairs)})"


DIALECTS: dict[str, Dialect] = {d.name: d for d in (DuckDB(), PostgreSQL(), SQLite())}


def reduce_balanced(combine: Callable[[str, str], str], operands: Sequence[str]) -> str:
    """Reduce as a balanced tree, because databases limit the depth of an expression."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    return combine(*(reduce_balanced(combine, o) for o in (operands[:middle], operands[middle:])))


def join_balanced(operator: str, operands: Sequence[str]) -> str:
    return reduce_balanced(lambda left, right: f"({left} {operator} {right})", operands)
