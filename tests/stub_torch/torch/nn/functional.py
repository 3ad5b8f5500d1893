from .._tensor import Tensor, to_hook


def relu(input):
    if type(input) is not Tensor:
        return to_hook(relu, input)
    return Tensor([max(value, 0.0) for value in input.values])
