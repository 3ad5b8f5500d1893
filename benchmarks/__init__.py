"""The asv suite: the catalog of cases, and the loop that times one.

The suite runs in the measured process, so it imports only the standard library and torch. It is
loaded by path under more than one name, so its own imports are relative. asv may fork after
importing it, so nothing here may touch CUDA at import.
"""
