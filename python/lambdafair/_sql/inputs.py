"""The stages that encode a table's columns: a double or NULL per number, a code per category."""

import re
import sys
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, product

from lambdafair import _core
from lambdafair._data.missing_values import parse_codes
from lambdafair._model.fitted_model import Feature
from lambdafair._model.unicode_tables import WHITESPACE, group_characters_by_base
from lambdafair._sql.dialects import Dialect, SQLite, join_balanced
from lambdafair._sql.query import SOURCE, Query, build_case, build_search

# False for a row with a numeric value that Python rejects.
IS_VALID = "is_valid"
_MISSING_NUMBER_TOKENS = ("", "-", ".", "?", "missing")
_KEYS_PER_CASE = 16
# Bounds the spellings of a category with many sigmas, each of which may be a capital.
_MAX_SIGMA_VARIANTS = 256


def get_feature_alias(column: int) -> str:
    return f"x{column}"


def add_input_stages(query: Query, features: Sequence[Feature], kept: Mapping[str, str]) -> None:
    """Encode each feature under its alias. `kept` maps aliases to columns that pass through."""
    dialect, values, encoded, checks = query.dialect, {}, {}, []
    for index, feature in enumerate(features):
        alias = get_feature_alias(index)
        column = f"{SOURCE}.{dialect.quote_identifier(feature.name)}"
        if isinstance(feature, _core.NumericFeature):
            values[alias], encoded[alias] = _build_number(dialect, column, feature), alias
            checks.append(
                f"coalesce(abs({alias}), 0) <= {dialect.quote_number(sys.float_info.max)}"
            )
        else:
            codes = _collect_codes(dialect, feature)
            values[alias] = _build_key(dialect, column, codes)
            encoded[alias] = _build_code(dialect, alias, codes, len(feature.categories) + 1)
    query.add_stage(values, {a: f"{SOURCE}.{dialect.quote_identifier(n)}" for a, n in kept.items()})
    query.add_stage(encoded, {IS_VALID: join_balanced("AND", checks or ["1 = 1"])})


def _build_number(dialect: Dialect, column: str, feature: _core.NumericFeature) -> str:
    number = dialect.build_number(column)
    for code in dict.fromkeys(parse_codes(feature.missing_values)):
        number = f"nullif({number}, {dialect.quote_number(code)})"
    tokens = {*_MISSING_NUMBER_TOKENS, *_core.Labels.MISSING_WORDS, *feature.missing_values}
    tokens |= set(map(_core.label_key, tokens))
    quoted = [
        dialect.quote_text(t) for t in sorted(tokens) if dialect.supports_nul or "\0" not in t
    ]
    text = f"lower(trim(CAST({column} AS TEXT)))"
    is_token = f"{dialect.build_is_text(column)} AND {text} IN ({', '.join(quoted)})"
    return build_case([(is_token, "NULL")], number)


def _collect_codes(dialect: Dialect, feature: _core.CategoricalFeature) -> dict[str, int]:
    """The code of each text that `_build_key` can give for a category or a missing value."""
    pairs = [(0, text) for text in ["", *feature.missing_values]]
    return {
        variant: code
        for code, text in [*pairs, *enumerate(feature.categories, 1)]
        if dialect.supports_nul or "\0" not in text
        for variant in _iterate_key_variants(text)
    }


def _iterate_key_variants(text: str) -> Iterator[str]:
    """A capital sigma stays, since its lower case depends on context. SQLite does not compose."""
    key = _core.label_key(text)
    yield key
    if text.isascii():
        return
    lowered = "".join(c if c == "Σ" else " " if c in WHITESPACE else c.lower() for c in text)
    lowered = " ".join(filter(None, lowered.split(" ")))
    choices = [("Σ", c) if c in "σς" else (c,) for c in key]
    for spelling in [lowered, key, *map("".join, islice(product(*choices), _MAX_SIGMA_VARIANTS))]:
        variants = [spelling, *(unicodedata.normalize(form, spelling) for form in ("NFC", "NFD"))]
        yield from (variant for variant in variants if _core.label_key(variant) == key)


def _build_key(dialect: Dialect, column: str, keys: Collection[str]) -> str:
    text = f"coalesce(CAST({column} AS TEXT), '') COLLATE {dialect.collation}"
    if isinstance(dialect, SQLite):
        # SQLite stores a boolean as an integer.
        booleans = [
            (f"typeof({column}) = 'integer' AND {column} = {digit}", f"'{word}'")
            for digit, word in [("0", "false"), ("1", "true")]
            if word in keys and digit not in keys
        ]
        text = build_case(booleans, text)
    # The database's own `lower` depends on its locale, so list the letters that can matter.
    alphabet = set(unicodedata.normalize("NFD", "".join(keys)))
    replacements = dict.fromkeys(WHITESPACE.replace(" ", ""), " ") | {
        character: character.lower()
        for base in sorted(alphabet)
        for character, decomposed in group_characters_by_base().get(base, [])
        if not character.isascii() and character not in ("Σ", character.lower())
        if alphabet.issuperset(decomposed)
    }
    return dialect.build_normalized_text(text, replacements)


def _build_code(dialect: Dialect, key: str, codes: Mapping[str, int], unseen_code: int) -> str:
    # "3.00" is "3": a key whose only fault is its zeros is looked up again without them.
    integers = {f"{text}.": code for text, code in codes.items() if re.fullmatch("-?[0-9]+", text)}
    lookups = [_build_text_lookup(dialect, key, codes)]
    if integers:
        lookups.append(_build_text_lookup(dialect, f"rtrim({key}, '0')", integers))
    return f"coalesce({', '.join(lookups)}, {unseen_code})"


def _build_text_lookup(dialect: Dialect, text: str, codes: Mapping[str, int]) -> str:
    """The code of a text, or NULL."""
    text = f"({text} COLLATE {dialect.collation})"
    entries = [(dialect.quote_text(key), code) for key, code in sorted(codes.items())]
    chunks = [entries[i : i + _KEYS_PER_CASE] for i in range(0, len(entries), _KEYS_PER_CASE)]
    cases = [
        f"CASE {text}{''.join(f' WHEN {key} THEN {code}' for key, code in chunk)} END"
        for chunk in chunks
    ]
    return build_search(text, [chunk[0][0] for chunk in chunks[1:]], cases)
