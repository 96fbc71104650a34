"""The models that results/measure_models.py times. They are built from their configurations, with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers


@dataclass(frozen=True)
class Workload:
    name: str
    build: Callable[[], Any]
    inputs: Callable[[], Any]
    output: Callable[[Any, Any], Any]  # of the model and its inputs
    trains: bool  # a step is forward and backward


def gpt2(**sizes: int) -> Any:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False, **sizes))


def _tokens(*shape: int) -> Callable[[], Any]:
    return lambda: torch.randint(30000, shape)


def _layers(width: int, count: int) -> Any:
    return torch.nn.Sequential(
        *(each for _ in range(count) for each in (torch.nn.Linear(width, width), torch.nn.Tanh()))
    )


WORKLOADS = (
    Workload("GPT-2 small, training, 8 x 1024", gpt2, _tokens(8, 1024), lambda model, x: model(x).logits, True),
    Workload(
        "ViT-B/16, training, batch 64",
        lambda: transformers.ViTModel(transformers.ViTConfig(), add_pooling_layer=False),
        lambda: torch.randn(64, 3, 224, 224),
        lambda model, x: model(x).last_hidden_state,
        True,
    ),
    Workload(
        "BERT-base, inference, 32 x 128",
        lambda: transformers.BertModel(transformers.BertConfig()),
        _tokens(32, 128),
        lambda model, x: model(x).last_hidden_state,
        False,
    ),
    Workload(
        "6 x Linear(256, 256), training, batch 65,536",
        lambda: _layers(256, 6),
        lambda: torch.randn(65536, 256),
        lambda model, x: model(x),
        True,
    ),
    Workload("GPT-2 small, inference, 1 x 128", gpt2, _tokens(1, 128), lambda model, x: model(x).logits, False),
    Workload(
        "6 x Linear(64, 64), training, batch 32",
        lambda: _layers(64, 6),
        lambda: torch.randn(32, 64),
        lambda model, x: model(x),
        True,
    ),
)

BATCHES = ((64, 512, 512, 512), (96, 1024, 1024, 64), (96, 1024, 64, 1024), (100_000, 8, 8, 8))  # batch, M, N, K
