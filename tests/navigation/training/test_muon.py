import pytest
import torch
from torch import nn

from wayword.navigation.training.muon import Muon, hidden_matrices, orthogonalise


def test_singular_values_come_near_1_and_the_singular_vectors_stay():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(3, 4, 9), full_matrices=False)
    found = left.mT @ orthogonalise(left * torch.tensor([50, 9, 3, 1.0]) @ right) @ right.mT
    values = found.diagonal(dim1=1, dim2=2)
    assert ((values > 0.65) & (values < 1.25)).all()
    torch.testing.assert_close(found, values.diag_embed(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_a_step_goes_downhill_by_a_fifth_of_the_rate_whatever_the_gradients_size(shape):
    torch.manual_seed(0)
    gradient, weights = torch.randn(shape), [nn.Parameter(torch.ones(shape)) for _ in range(3)]
    weights[0].grad, weights[1].grad = gradient, 1000 * gradient
    optimiser = Muon(weights, weight_decay=0.5)
    optimiser.param_groups[0]["lr"] = 0.1
    optimiser.step()
    step = weights[0].detach() - 0.95
    assert step.square().mean().sqrt().item() == pytest.approx(0.02, rel=0.2)
    assert torch.cosine_similarity(step.flatten(), gradient.flatten(), dim=0) < -0.9
    torch.testing.assert_close(weights[0], weights[1])
    assert (weights[2] == 1).all()


def test_embeddings_biases_and_narrow_layers_are_left_to_adam():
    agent = nn.ModuleList(
        [nn.Embedding(20, 20), nn.GRU(20, 16), nn.Linear(16, 30), nn.Linear(30, 1)]
    )
    assert [tuple(w.shape) for w in hidden_matrices(agent)] == [(48, 20), (48, 16), (30, 16)]
