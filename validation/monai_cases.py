"""MONAI's MetaTensor as an operand. `shape` runs no line that its commit 225fda490 changed."""

import importlib

from dispatchbench.suite.api import Operand

MetaTensor = importlib.import_module("monai.data").MetaTensor

OPERANDS = [Operand("meta", wrap=MetaTensor, calls=["add", "shape", "construct"])]
