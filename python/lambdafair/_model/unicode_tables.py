"""The Unicode data with which the exports reproduce category normalization."""

import unicodedata
from collections import defaultdict
from functools import cache

# Unicode's White_Space property.
WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# Later planes hold no character with a case or a decomposition.
_MAX_CODE_POINT = 0x2FFFF


@cache
def group_characters_by_base() -> dict[str, list[tuple[str, str]]]:
    """The characters that lowering and decomposing change, and their results, by first result."""
    table = defaultdict(list)
    for character in map(chr, range(_MAX_CODE_POINT + 1)):
        if (decomposed := unicodedata.normalize("NFD", character.lower())) != character:
            table[decomposed[0]].append((character, decomposed))
    return dict(table)
