import pytest

from lambdafair.published import ImputationEquations, UnreachableTargetError

PAPER = ImputationEquations(n1=5600, n0=2400, m=2000, a1=0.5, a0=0.3)
TARGET = {"p_current": 5 / 7, "alpha": 0.02}


@pytest.mark.parametrize(("e", "p_new"), [(0, 0.714286), (0.2, 0.742972), (0.4, 0.774947)])
def test_reference_values(e, p_new):
    assert PAPER.p_new(e) == pytest.approx(p_new, abs=1e-6)
    assert PAPER.variation(e, p_current=5 / 7) == pytest.approx(p_new - 5 / 7, abs=1e-6)


def test_equations_1_and_3_meet_their_target():
    e_max, k = PAPER.max_error(**TARGET), PAPER.min_corrections(0.4, **TARGET)
    assert e_max == pytest.approx(0.102240, abs=1e-6)
    assert k == pytest.approx(1519.88, abs=0.01)
    assert PAPER.p_new(e_max) == pytest.approx(5 / 7 * 1.02)
    assert PAPER.p_new(0.4, k) == pytest.approx(5 / 7 * 1.02)


def test_p_new_follows_group_sizes_even_when_the_rates_are_equal():
    assert ImputationEquations(n1=700, n0=300, m=10, a1=0.5, a0=0.5).p_new(0) == pytest.approx(
        3 / 7
    )


@pytest.mark.parametrize(
    "ask",
    [
        lambda: PAPER.max_error(p_current=5 / 7, alpha=0.35),
        lambda: PAPER.max_error(p_current=5 / 7, alpha=0.9),
        lambda: PAPER.max_error(p_current=0.6, alpha=0.02),
        lambda: PAPER.min_corrections(0.05, **TARGET),
        lambda: PAPER.min_corrections(0, **TARGET),
        lambda: ImputationEquations(n1=9, n0=9, m=5, a1=0.5, a0=0.3).min_corrections(0.4, **TARGET),
    ],
)
def test_unreachable_targets_are_reported(ask):
    with pytest.raises(UnreachableTargetError):
        ask()


def test_equations_invalid_input_error_names_parameter():
    with pytest.raises(ValueError, match="a0 must be a rate"):
        ImputationEquations(n1=9, n0=9, m=5, a1=0.5, a0=30)
    with pytest.raises(ValueError, match="e must lie"):
        PAPER.p_new(20)
