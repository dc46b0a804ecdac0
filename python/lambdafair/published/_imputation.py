"""Eqs. 1-3 of Nascimento, Silva and Pereira, on the p%-rule under imputation.

The paper is "Análise Teórica do Impacto de Dados Faltantes em Atributos Sensíveis sobre a Métrica
de Fairness p%-rule". Symbols are its own.
"""

import math
from dataclasses import dataclass

_TOLERANCE = 1e-9


class UnreachableTargetError(ValueError):
    """No error rate in [0, 1], or no number of corrections in [0, m], meets the target."""


@dataclass(frozen=True, kw_only=True)
class ImputationEquations:
    """The paper's model of the p%-rule under imputation. For data use `lambdafair.imputation`.

    Parameters
    ----------
    n1, n0 : float
        The number of rows known to be in group 1 and in group 0.
    m : float
        The number of imputed rows.
    a1, a0 : float
        The groups' rates of the favourable outcome.

    Examples
    --------
    >>> import lambdafair as lf
    >>> equations = lf.published.ImputationEquations(n1=700, n0=300, m=200, a1=0.6, a0=0.4)
    >>> round(equations.p_new(0), 3)
    0.643
    """

    n1: float
    n0: float
    m: float
    a1: float
    a0: float

    def __post_init__(self) -> None:
        for name in ("n1", "n0", "m"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a positive count, not {getattr(self, name)}")
        for name in ("a1", "a0"):
            if not 0 < getattr(self, name) <= 1:
                raise ValueError(f"{name} must be a rate in (0, 1], not {getattr(self, name)}")

    def size_ratio(self, e: float, k: float = 0) -> float:
        """Compute r(e, k), the ratio of the group sizes.

        Parameters
        ----------
        e : float
            The sum of the two groups' error rates, from 0 to 1.
        k : float, default=0
            The number of manual corrections, from 0 to `m`.

        Returns
        -------
        float
            Group 0's size over group 1's.

        Examples
        --------
        >>> import lambdafair as lf
        >>> equations = lf.published.ImputationEquations(n1=700, n0=300, m=200, a1=0.6, a0=0.4)
        >>> round(equations.size_ratio(0), 3)
        0.429
        """
        if not 0 <= k <= self.m:
            raise ValueError(f"k must lie between 0 and m = {self.m}, not {k}")
        size0, size1 = self._get_sizes(e)
        moved = (self.m - k) * self._d * e / 2
        return (size0 + moved) / (size1 - moved)

    def p_new(self, e: float, k: float = 0) -> float:
        """Compute the paper's p%-rule after imputation.

        Parameters
        ----------
        e : float
            The sum of the two groups' error rates, from 0 to 1.
        k : float, default=0
            The number of manual corrections, from 0 to `m`.

        Returns
        -------
        float
            The value min(x, 1/x), with x = (a1/a0) r(e, k).

        Examples
        --------
        >>> import lambdafair as lf
        >>> equations = lf.published.ImputationEquations(n1=700, n0=300, m=200, a1=0.6, a0=0.4)
        >>> round(equations.p_new(0), 3)
        0.643
        """
        x = self.a1 / self.a0 * self.size_ratio(e, k)
        return min(x, 1 / x)

    def max_error(self, *, p_current: float, alpha: float) -> float:
        """Solve Eq. 1 for the error e.

        Parameters
        ----------
        p_current : float
            The current p%-rule, in (0, 1].
        alpha : float
            The relative increase of the p%-rule, in (0, 1].

        Returns
        -------
        float
            The error at which `p_new` is `p_current * (1 + alpha)`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> equations = lf.published.ImputationEquations(n1=700, n0=300, m=200, a1=0.6, a0=0.4)
        >>> round(equations.max_error(p_current=0.6, alpha=0.1), 2)
        0.16
        """
        c = self._c(p_current, alpha)
        size0, size1 = self._get_sizes(0)
        slope = self.m * (self._d * (1 + c) / 2 + c * self._p1 - (1 - self._p1))
        return _solve(c * size1 - size0, slope, limit=1, unknown="error e")

    def variation(self, e: float, *, p_current: float) -> float:
        """Compute Eq. 2, the change in the p%-rule.

        Parameters
        ----------
        e : float
            The sum of the two groups' error rates, from 0 to 1.
        p_current : float
            The current p%-rule, in (0, 1].

        Returns
        -------
        float
            The value abs(p_new - p_current), with p_new on its first branch as in the paper.

        Examples
        --------
        >>> import lambdafair as lf
        >>> equations = lf.published.ImputationEquations(n1=700, n0=300, m=200, a1=0.6, a0=0.4)
        >>> round(equations.variation(0, p_current=0.6), 3)
        0.043
        """
        _check_p_current(p_current)
        return abs(self.a1 / self.a0 * self.size_ratio(e) - p_current)

    def min_corrections(self, e: float, *, p_current: float, alpha: float) -> float:
        """Solve Eq. 3 for the number of corrections k.

        Parameters
        ----------
        e : float
            The sum of the two groups' error rates, from 0 to 1.
        p_current : float
            The current p%-rule, in (0, 1].
        alpha : float
            The relative increase of the p%-rule, in (0, 1].

        Returns
        -------
        float
            The unrounded k at which `p_new` is `p_current * (1 + alpha)`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> equations = lf.published.ImputationEquations(n1=700, n0=300, m=200, a1=0.6, a0=0.4)
        >>> round(equations.min_corrections(0.5, p_current=0.6, alpha=0.1))
        139
        """
        c = self._c(p_current, alpha)
        size0, size1 = self._get_sizes(e)
        slope = self._d * e * (1 + c) / 2
        return self.m - _solve(c * size1 - size0, slope, limit=self.m, unknown="count k")

    @property
    def _p1(self) -> float:
        return self.n1 / (self.n0 + self.n1)

    @property
    def _d(self) -> float:
        return 2 * self._p1 - 1

    def _get_sizes(self, e: float) -> tuple[float, float]:
        if not 0 <= e <= 1:
            raise ValueError(f"e must lie in [0, 1], not {e}")
        correct = self.m * (1 - e)
        return self.n0 + correct * (1 - self._p1), self.n1 + correct * self._p1

    def _c(self, p_current: float, alpha: float) -> float:
        _check_p_current(p_current)
        if not 0 < alpha <= 1:
            raise ValueError(f"alpha must lie in (0, 1], not {alpha}")
        target = p_current * (1 + alpha)
        if target > 1 + _TOLERANCE:
            raise UnreachableTargetError(f"the target is {target:.4g}, and no p%-rule exceeds 1")
        return self.a0 / self.a1 * target


def _check_p_current(p_current: float) -> None:
    if not 0 < p_current <= 1:
        raise ValueError(f"p_current must lie in (0, 1], not {p_current}")


def _solve(value: float, slope: float, *, limit: float, unknown: str) -> float:
    """The x in [0, limit] with slope * x = value."""
    if slope == 0 or not -_TOLERANCE <= value / slope <= limit + _TOLERANCE:
        raise UnreachableTargetError(f"no {unknown} between 0 and {limit:g} meets the target")
    return min(max(value / slope, 0.0), limit)
