"""Small PyTorch models for the learning scenarios. README.md gives each scenario's expected result."""

import torch
from torch import nn


def build_batchnorm_model(inputs, classes):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, classes)
    )


def build_linear_model():
    return nn.Linear(8, 4)


class FrozenBackbone(nn.Module):
    """A constant input scale, a frozen layer and a trainable head."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("input_std", torch.full((8,), 0.2))
        self.backbone = nn.Linear(8, 64).requires_grad_(False)
        self.head = nn.Linear(64, 4)

    def forward(self, inputs):
        return self.head(self.backbone(inputs / self.input_std).relu())


class MaskedMixer(nn.Module):
    """Mixes its inputs under a causal mask, which is a buffer that holds -inf."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.full((8, 8), -torch.inf).triu(1))
        self.logits = nn.Parameter(5 * torch.eye(8))
        self.head = nn.Linear(8, 4)

    def forward(self, inputs):
        return self.head(5 * inputs @ (self.logits + self.mask).softmax(1).T)
