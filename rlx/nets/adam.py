"""torch's fused Adam without `torch.optim.Optimizer`, whose first use imports the compiler and costs a second."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from rlx.core.protocols import State


class Adam:
    """AdamW, with as much of an optimiser's interface as SB3 calls."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float = 0.0, eps: float = 1e-8
    ) -> None:
        self.parameters: list[Tensor] = list(parameters)
        self.trained = self.parameters
        self.param_groups = [{"lr": lr}]
        self.weight_decay, self.eps = weight_decay, eps
        self.steps = torch.zeros(len(self.parameters), device=self.parameters[0].device)
        self.moments = {
            "first": [torch.zeros_like(parameter) for parameter in self.parameters],
            "second": [torch.zeros_like(parameter) for parameter in self.parameters],
            "steps": list(self.steps),
        }

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def _divisor(self) -> Tensor | None:
        """What a step divides the gradients by, in the same pass."""
        return None

    @torch.no_grad()
    def step(self) -> None:
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self.parameters]
        first, second, steps = self.moments.values()
        self.steps += 1
        # The kernel itself: on a small network, torch's Python around it takes longer than it does.
        torch._fused_adamw_(
            *(self.parameters, gradients, first, second, [], steps),
            grad_scale=self._divisor(),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.param_groups[0]["lr"],
            weight_decay=self.weight_decay,
            eps=self.eps,
            maximize=False,
        )

    def minimize(self, loss: Tensor) -> None:
        self.zero_grad()
        loss.backward(inputs=self.trained)
        self.step()

    def state(self) -> State:
        return {name: {str(i): tensor for i, tensor in enumerate(tensors)} for name, tensors in self.moments.items()}

    def restore(self, state: State) -> None:
        for name, tensors in self.moments.items():
            for index, tensor in enumerate(tensors):
                tensor.copy_(torch.as_tensor(state[name][str(index)]))


class FlatAdam(Adam):
    """Makes the parameters views of one vector, and their gradients of another, so that a step is a few operations.

    It also clips the gradient's norm to `max_norm`.
    """

    def __init__(
        self, parameters: Sequence[nn.Parameter], lr: float, eps: float = 1e-8, max_norm: float | None = None
    ) -> None:
        self.max_norm = max_norm
        flat = nn.Parameter(nn.utils.parameters_to_vector(parameters))
        nn.utils.vector_to_parameters(flat.data, parameters)
        flat.grad = self.gradient = torch.zeros_like(flat)
        parts = self.gradient.split([each.numel() for each in parameters])
        self.views = [(each, part.view_as(each)) for each, part in zip(parameters, parts, strict=True)]
        super().__init__([flat], lr, eps=eps)
        self.trained = list(parameters)

    def zero_grad(self) -> None:
        self.gradient.zero_()
        for parameter, view in self.views:
            parameter.grad = view  # each time, since cloning trains the same parameters with gradients of its own

    def _divisor(self) -> Tensor | None:
        return torch.linalg.vector_norm(self.gradient).div_(self.max_norm).clamp_(min=1) if self.max_norm else None
