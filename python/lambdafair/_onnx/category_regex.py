"""Category normalization as regular expressions.

ONNX's only operator for letter case depends on the server's locale, and none handles Unicode
composition. So the rule is run backwards: a pattern lists every string that has a category's key.
"""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import permutations

from lambdafair._core import label_key
from lambdafair._model.unicode_tables import WHITESPACE, group_characters_by_base

WHITESPACE_PATTERN = f"[{WHITESPACE}]"
# More accents than this on one letter are matched in their standard order only.
_MAX_PERMUTED_MARKS = 3


def build_category_regex(category: str) -> str:
    """An expression for all raw forms of a category, without the spaces around it."""
    key = label_key(category)
    starts = [index for index, c in enumerate(key) if index == 0 or not unicodedata.combining(c)]
    parts = []
    for start, end in zip(starts, [*starts[1:], len(key)], strict=False):
        # The key of a capital sigma depends on whether it ends a word.
        sigma = key[start] in "σς" and label_key(f"{key[:start]}Σ{key[start + 1 :]}") == key
        parts.append(_build_grapheme_regex(key[start:end], sigma))
    return "".join(parts) + (r"(?:\.0*)?" if re.fullmatch("-?[0-9]+", key) else "")


@cache
def _build_grapheme_regex(grapheme: str, capital_sigma: bool) -> str:
    """An expression for one character of a key, with the accents that follow it."""
    if grapheme[0] == " ":
        return f"{WHITESPACE_PATTERN}+{_escape(grapheme[1:])}"
    decomposed = unicodedata.normalize("NFD", grapheme)
    found = {grapheme, decomposed}
    for head, covered in [
        (decomposed[0], decomposed[0]),
        *group_characters_by_base().get(decomposed[0], []),
    ]:
        if Counter(covered) <= Counter(decomposed) and head != "Σ":
            rest = list((Counter(decomposed) - Counter(covered)).elements())
            tails = permutations(rest) if len(rest) <= _MAX_PERMUTED_MARKS else [tuple(rest)]
            candidates = (head + "".join(tail) for tail in tails)
            found.update(variant for variant in candidates if label_key(variant) == grapheme)
    if capital_sigma:
        found.add(f"Σ{grapheme[1:]}")
    options = [_escape(variant) for variant in sorted(found)]
    if len(options) == 1:
        return options[0]
    return f"[{''.join(options)}]" if len(decomposed) == 1 else f"(?:{'|'.join(options)})"


def _escape(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)
