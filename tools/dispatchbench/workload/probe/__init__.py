"""The code that `scan` runs inside a workload's process.

It never imports torch before the workload does, which may first set variables that torch reads.
"""
