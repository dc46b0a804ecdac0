"""The PyTorch side of adversarial.py, which passes a directory that holds data.npz.

It is optimised for speed: no DataLoader, fused Adam, and no gradients for the classifier
while only the adversary learns.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy


def build_network(n_inputs: int, n_outputs: int, dropout: float) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (n_inputs, 32, 32):
        layers += [nn.Linear(width, 32), nn.ReLU(), *([nn.Dropout(dropout)] if dropout else [])]
    return nn.Sequential(*layers, nn.Linear(32, n_outputs))


def train(x: torch.Tensor, y: torch.Tensor, z: torch.Tensor) -> nn.Module:
    classifier, adversary = build_network(x.shape[1], 1, 0.2), build_network(1, 2, 0)
    adam = {net: torch.optim.Adam(net.parameters(), fused=True) for net in (classifier, adversary)}
    weights = torch.tensor([200.0, 30.0])

    def sample_batches() -> tuple[torch.Tensor, ...]:
        return torch.randperm(len(x)).split(32)

    def apply_gradient_step(net: nn.Module, loss: torch.Tensor) -> None:
        adam[net].zero_grad()
        loss.backward()
        adam[net].step()

    def train_adversary_epoch() -> None:
        for rows in sample_batches():
            with torch.no_grad():
                scores = classifier(x[rows]).sigmoid()
            apply_gradient_step(adversary, cross_entropy(adversary(scores), z[rows], weights))

    for rows in (*sample_batches(), *sample_batches()):
        apply_gradient_step(classifier, cross_entropy(classifier(x[rows]), y[rows]))
    for _ in range(5):
        train_adversary_epoch()
    for _ in range(164):
        train_adversary_epoch()
        rows = sample_batches()[0]
        logits = classifier(x[rows])
        groups = cross_entropy(adversary(logits.sigmoid()), z[rows], weights)
        apply_gradient_step(classifier, cross_entropy(logits, y[rows]) - groups)
    return classifier.eval()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data = np.load(Path(sys.argv[1], "data.npz"))
    *training, x_test = (
        torch.tensor(data[key], dtype=torch.float32) for key in ("x", "y", "z", "x_test")
    )
    start = time.perf_counter()
    model = train(*training)
    seconds = time.perf_counter() - start
    scores = model(x_test).sigmoid().detach().numpy().ravel()
    np.savez(Path(sys.argv[1], "result.npz"), seconds=seconds, scores=scores)
