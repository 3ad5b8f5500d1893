"""A list of numbers that can be added, through ``__torch_function__`` if it is a subclass."""

import operator


class Tensor:
    dtype, device = "float", "cpu"
    __torch_dispatch__ = None

    def __init__(self, values):
        self.values = getattr(values, "values", values)

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return _convert(func(*map(Tensor, args)), cls)

    @staticmethod
    def _make_wrapper_subclass(cls, shape, **options):
        return object.__new__(cls)

    @property
    def shape(self):
        return (len(self.values),)

    def as_subclass(self, cls):
        return cls(self.values)

    def reshape(self, shape):
        return self

    def clone(self):
        return Tensor(list(self.values))

    def requires_grad_(self):
        return self

    def __add__(self, other):
        return add(self, other)


def _convert(result, cls):
    return result.as_subclass(cls)


def add(a, b):
    if type(a) is not Tensor:
        return a.__torch_function__(add, (type(a),), (a, b))
    return Tensor(list(map(operator.add, a.values, b.values)))


def tensor(values, device=None):
    return Tensor(values)


def allclose(a, b, equal_nan=False):
    return a.values == b.values
