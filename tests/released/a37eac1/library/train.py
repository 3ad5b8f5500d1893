import torch


class Tagged(torch.Tensor):
    pass


a = torch.ones(2).as_subclass(Tagged)
for _ in range(2000):
    a + a
