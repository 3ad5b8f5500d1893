"""A list of numbers that can be added, through ``__torch_function__`` if it is a subclass."""

import operator


class Tensor:
    dtype, device, is_nested = "float", "cpu", False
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

    def dim(self):
        return 1 if type(self) is Tensor else to_hook(Tensor.dim, self)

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
    return result.as_subclass(cls) if isinstance(result, Tensor) else result


def to_hook(func, *args):
    kind = type(args[0])
    hook = getattr(kind, "__torch_dispatch__", None) or kind.__torch_function__
    return hook(func, (kind,), args)


def add(a, b):
    if type(a) is not Tensor:
        return a.__torch_function__(add, (type(a),), (a, b))
    return Tensor(list(map(operator.add, a.values, b.values)))


def broadcast_tensors(*tensors):
    if any(type(each) is not Tensor for each in tensors):
        return to_hook(broadcast_tensors, *tensors)
    return tensors


def tensor(values, device=None):
    return Tensor(values)


def allclose(a, b, equal_nan=False):
    return a.values == b.values
