"""What floating point can lose, and the margins that proved bounds set aside for it.

An operation on 64-bit floats is off by a factor of at most 1 ± EPS / 2, unless it underflows. So
n of them in a row, or a sum of n terms of one sign, are off by a share of at most γ(n) (Higham
2002, Lemma 3.1). A bound counts its operations where it is computed, and calls `round_down`.
Where terms cancel, it subtracts γ(n) times their sizes instead. Kernels write γ(n) as n · EPS.
"""

EPS = 2.0**-52
ULPS = 8 * EPS  # what a few operations on a number can lose, as a share of it

# Two counts that many bounds share. A rounded exponent changes x^y by a share of |ln(x^y)| · EPS,
# and the logarithm of a float is within ±745. FORMULA covers five powers, and as much again.
FORMULA = 1 << 13
# A pass adds up a chunk's terms, and then the chunks. That is under 2^18 additions in a row for up
# to 2^34 points, and LONG_SUM leaves as many for working out each term.
LONG_SUM = 1 << 19

# Guards against underflow. Scaled inputs have sizes near 1, so nothing this small matters.
TINY = 1e-300  # added to a divisor that may be 0
LEAST_COST = 1e-280  # below it, the terms of a sum may have lost digits to underflow
SMALL_SQUARE = 1e-200  # like TINY, where the quotient is multiplied by large numbers
SMALL_LENGTH = 1e-100  # like TINY, where the divisor or the quotient is squared


def gamma(operations: float) -> float:
    """Bound the relative error of so many operations: n·u / (1 − n·u) ≤ 2n·u, for u = EPS / 2."""
    return operations * EPS


def round_down(value: float, operations: float = FORMULA) -> float:
    """Return at most the true value of a result ≥ 0 that took so many operations."""
    return float(value * (1 - gamma(operations + 1)))


def round_up(value: float, operations: float = FORMULA) -> float:
    """Return at least the true value of a result ≥ 0 that took so many operations."""
    return float(value * (1 + gamma(operations + 1)))
