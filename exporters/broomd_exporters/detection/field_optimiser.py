"""Muon for convolutions. In the few seconds that teaching has, it gets much further than Adam."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.9
_DECAY = 0.02
_PLAIN_RATE = 0.25
"""The step of a bias or of a one-row weight, against an orthogonalised one."""


class Muon:
    """Momentum with each layer's update orthogonalised (Jordan et al. 2024).

    torch's own takes only matrices, and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._momenta = {parameter: torch.zeros_like(parameter) for parameter in parameters}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        for parameter, momentum in self._momenta.items():
            assert parameter.grad is not None
            update = parameter.grad.lerp_(momentum.lerp_(parameter.grad, 1 - _MOMENTUM), _MOMENTUM)
            if parameter.dim() > 1 and len(parameter) > 1:
                update = _orthogonalised(update.flatten(1)).view(parameter.shape)
                parameter.mul_(1 - rate * _DECAY).sub_(update, alpha=rate)
            else:
                parameter.sub_(update / (update.square().mean().sqrt() + 1e-12), alpha=rate * _PLAIN_RATE)
            parameter.grad = None


def _orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with all its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T.contiguous()
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
