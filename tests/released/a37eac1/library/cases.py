import metres
from dispatchbench.suite.api import Call, Operand

OPERANDS = [
    Operand("metres", wrap=lambda plain: plain.as_subclass(metres.Metres), calls=["add", "shape"]),
]
CALLS = [
    Call("mul", "torch.mul(a, 2)"),
    Call("in_feet", "metres.in_feet(a)", plain="a / 0.3048"),
]
