from . import functional

__all__ = ["functional"]

Module = Linear = Parameter = object
