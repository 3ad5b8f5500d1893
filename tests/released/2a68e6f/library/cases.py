import metres
from dispatchbench.suite.api import Call, Operand

OPERANDS = [Operand("metres", wrap=lambda plain: plain.as_subclass(metres.Metres))]
CALLS = [
    Call("audit", "metres.audit(a)", plain="None", reaches="nothing"),
    Call("link", "metres.link(a)", plain="None", reaches="nothing"),
    Call("rules", "metres.rules()", plain="1", reaches="nothing"),
    Call("check", "metres.check(a)", plain="True", reaches="nothing"),
    Call("plot", "metres.plot(a)", plain="None", needs=["metres_plots"]),
]
