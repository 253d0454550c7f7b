"""Count work in units of about a nanosecond, so that effort never depends on a clock."""


def point_work(d: int, numbers: int) -> float:
    """Count one point's distance from a shape of so many numbers."""
    return 8 + d / 3 + numbers * (1 + 2 / d) / 90


def pass_work(n: int, k: int, d: int) -> float:
    """Count a pass with k centres."""
    return 2000 + n * point_work(d, k * d)
