"""What `scan` runs inside a workload's process.

It imports torch only after the workload has, which may first set variables that torch reads.
"""
