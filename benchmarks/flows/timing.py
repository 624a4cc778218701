"""One way to time a compiled function."""

import timeit

import jax


def seconds(function, *args, repeat=7):
    """The least time that a call takes, after one call to compile it."""

    def call():
        jax.block_until_ready(function(*args))

    call()
    once = timeit.timeit(call, number=1)
    if once > 2:  # long enough to be steady
        return once
    number = max(1, int(0.02 / once))
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number
