"""Evenly spaced indices."""


def get_uniform_indices(length: int, count: int) -> list[int]:
    """Up to `count` distinct indices, evenly spaced from 0 to `length - 1`.

    >>> get_uniform_indices(9, 3), get_uniform_indices(2, 5)
    ([0, 4, 8], [0, 1])
    """
    count = min(count, length)
    spacing = (length - 1) / max(count - 1, 1)
    return [round(index * spacing) for index in range(count)]


def get_ping_pong_indices(length: int, count: int) -> list[int]:
    """`count` indices that sweep `range(length)` forwards and backwards, without jumps.

    >>> get_ping_pong_indices(3, 7), get_ping_pong_indices(5, 6)
    ([0, 1, 2, 1, 0, 1, 2], [0, 2, 3, 3, 2, 0])
    """
    last = length - 1
    step_count = -(-(count - 1) // last) * last
    return [
        last - abs(index % (2 * last) - last)
        for index in get_uniform_indices(step_count + 1, count)
    ]
