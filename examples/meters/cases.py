import meters
from dispatchbench.suite.api import Call, Operand

OPERANDS = [
    Operand("meters", wrap=lambda plain: plain.as_subclass(meters.Meters), calls=["add", "shape"]),
]
CALLS = [
    Call("mul", "torch.mul(a, 2)"),
    Call("in_feet", "meters.in_feet(a)", plain="a / 0.3048"),
]
