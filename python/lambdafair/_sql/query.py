"""A SELECT under construction, and expressions that all dialects share."""

from collections.abc import Iterable, Mapping, Sequence

from lambdafair._sql.dialects import Dialect

# The alias of every FROM item. SQLite would read an unqualified, unknown name as a string.
SOURCE = "t"
# The most branches of one CASE in a search; more are bisected.
_MAX_LINEAR_BRANCHES = 8


class Query:
    """Nested subqueries. Only the innermost reads the table's names, so none can collide."""

    def __init__(self, dialect: Dialect, table: str) -> None:
        self.dialect = dialect
        self._source = table
        self._persistent: list[str] = []

    def add_stage(
        self, columns: Mapping[str, str], persistent: Mapping[str, str] | None = None
    ) -> None:
        """Select expressions by alias. `persistent` ones pass through all later stages."""
        persistent = persistent or {}
        items = [f"{value} AS {alias}" for alias, value in {**persistent, **columns}.items()]
        select = self.build_select([*self._persistent, *items])
        self._source = f"(\n{select}{self.dialect.optimization_fence}\n)"
        self._persistent += persistent

    def build_select(self, items: Iterable[str]) -> str:
        return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {self._source} AS {SOURCE}"


def build_case(branches: Iterable[tuple[str, str]], default: str) -> str:
    """The result of the first true condition."""
    clauses = "".join(f" WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE{clauses} ELSE {default} END" if clauses else default


def build_search(value: str, bounds: Sequence[str], results: Sequence[str]) -> str:
    """The result before the first of the ascending `bounds` that exceeds `value`, or the last."""
    conditions = [f"{value} < {bound}" for bound in bounds]
    if len(results) <= _MAX_LINEAR_BRANCHES:
        return build_case(zip(conditions, results[:-1], strict=True), results[-1])
    middle = len(results) // 2
    lower = build_search(value, bounds[: middle - 1], results[:middle])
    upper = build_search(value, bounds[middle:], results[middle:])
    return build_case([(conditions[middle - 1], lower)], upper)


def build_lookup(index: str, values: Sequence[str]) -> str:
    """`values[index]`."""
    starts = [start for start in range(1, len(values)) if values[start] != values[start - 1]]
    return build_search(index, list(map(str, starts)), [values[start] for start in [0, *starts]])


def build_membership(code: str, codes: Sequence[int]) -> str:
    """Whether a category code is among `codes`."""
    if len(codes) <= 4:
        return f"{code} IN ({', '.join(map(str, codes))})" if codes else "1 = 0"
    # DuckDB plans a join for each longer list.
    members = set(codes)
    mask = "".join("1" if index in members else "0" for index in range(max(codes) + 1))
    return f"substr('{mask}', {code} + 1, 1) = '1'"
