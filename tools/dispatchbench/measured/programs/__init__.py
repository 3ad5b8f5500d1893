"""Running the user's tests, benchmarks and scripts up to the statement that a case times.

The case is measured while its program is paused there, so fixtures, patches and modes still hold.
"""
