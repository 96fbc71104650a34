"""A message-passing force field on a liquid whose number of edges differs at every step, as it does in a simulation."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

WIDTH, BASIS, BLOCKS = 256, 64, 4
CUTOFF = 2.0  # in the Lennard-Jones potential's units of length
ATOMS = range(4880, 6421, 220)  # which have from 120,000 to 160,000 edges


class Liquid(NamedTuple):
    places: Any
    senders: Any
    receivers: Any
    forces: Any  # by the Lennard-Jones potential

    def double(self) -> "Liquid":
        return self._replace(places=self.places.double(), forces=self.forces.double())


def liquid(atoms: int) -> Liquid:
    """A block of a cubic lattice, shaken."""
    places = 1.015 * torch.cartesian_prod(*[torch.arange(19.0)] * 3)[:atoms] + 0.05 * torch.randn(atoms, 3)
    receivers, senders = (torch.cdist(places, places).fill_diagonal_(CUTOFF) < CUTOFF).nonzero().T.contiguous()
    apart = places[receivers] - places[senders]
    inverse = 1 / apart.square().sum(1, keepdim=True)
    forces = torch.zeros_like(places).index_add(0, receivers, (48 * inverse**7 - 24 * inverse**4) * apart)
    return Liquid(places, senders, receivers, forces / forces.std())


def liquids() -> Iterator[Liquid]:
    """Takes a small and a large one in turn, so that any two steps are the same work. Each lap drops one more edge."""
    pool = [liquid(atoms) for pair in zip(ATOMS, reversed(ATOMS), strict=True) for atoms in pair]
    return (
        each._replace(senders=each.senders[:-lap], receivers=each.receivers[:-lap])
        for lap in itertools.count(1)
        for each in pool
    )


def _mlp(inputs: int, outputs: int = WIDTH) -> Any:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))


class ForceField(nn.Module):  # type: ignore[misc]
    """Each edge's message is a network of its length and its two atoms' states. Forces are the energy's gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.start, self.radial, self.energy = nn.Parameter(torch.randn(WIDTH)), _mlp(BASIS), _mlp(WIDTH, 1)
        self.messages, self.updates = (nn.ModuleList(_mlp(WIDTH) for _ in range(BLOCKS)) for _ in range(2))

    def forward(self, system: Liquid) -> Any:
        places = system.places.detach().requires_grad_()
        lengths = (places[system.receivers] - places[system.senders]).norm(dim=1, keepdim=True)
        centres = torch.linspace(0.7, CUTOFF, BASIS, dtype=places.dtype, device=places.device)
        edges = self.radial(torch.exp(-30 * (lengths - centres).square()) * (CUTOFF - lengths))
        states = self.start.expand(len(places), WIDTH)
        for message, update in zip(self.messages, self.updates, strict=True):
            sent = message(edges + states.index_select(0, system.senders))
            states = states + update(torch.zeros_like(states).index_add(0, system.receivers, sent) / 8)
        return -torch.autograd.grad(self.energy(states).sum(), places, create_graph=True)[0]


def forces_and_loss(model: Any, system: Liquid) -> tuple[Any, Any]:
    forces = model(system)
    return forces, (forces - system.forces).square().mean()


def trained_force_field(steps: int = 40) -> Any:
    """There are no published weights, so it learns the Lennard-Jones forces here, on a small liquid."""
    model = ForceField()
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(steps):
        optimiser.zero_grad()
        forces_and_loss(model, liquid(1000))[1].backward()
        optimiser.step()
    return model
