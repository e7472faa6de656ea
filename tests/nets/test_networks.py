"""The parts of a network that are written out for speed, against torch's own."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from conftest import task_of
from gymnasium import spaces

from rlx.nets.actor import Actor, Architecture
from rlx.nets.adam import Adam, FlatAdam
from rlx.nets.networks import Inputs, mlp


def test_adam_matches_torch():
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 2, 5)) for _ in range(2))
    adam, reference = Adam([ours], 0.1, weight_decay=0.2), torch.optim.AdamW([theirs], 0.1, weight_decay=0.2)
    for _ in range(20):
        adam.minimize(ours.sin().sum())
        reference.zero_grad()
        theirs.sin().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_flat_adam_clips_and_steps_as_torch_does_after_another_optimiser_has_had_its_parameters():
    torch.manual_seed(0)
    ours, inputs = mlp([3, 4, 2], "Tanh"), torch.randn(8, 3)
    flat = FlatAdam(list(ours.parameters()), 0.1, eps=1e-5, max_norm=2.0)
    Adam(ours.parameters(), 0.1).minimize(ours(inputs).sum())
    theirs = deepcopy(ours)
    reference = torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5)
    for network, optimizer, clipped in ((ours, flat, []), (theirs, reference, [*theirs.parameters()])):
        for _ in range(10):
            optimizer.zero_grad()
            network(inputs).square().sum().backward()
            torch.nn.utils.clip_grad_norm_(clipped, 2.0)
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_gaussian_matches_torch():
    torch.manual_seed(0)
    actor = Actor.untrained(task_of("env=hopper"), [8], "Tanh", 0)
    actor.log_std.data.normal_()
    features, actions = torch.randn(5, 11), torch.randn(5, 3)
    normal = torch.distributions.Normal(actor.head(features), actor.log_std.exp())
    expected = normal.log_prob(actions).sum(1), normal.entropy()[0].sum()
    torch.testing.assert_close(actor.log_prob_and_entropy(features, actions), expected)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_images_are_scaled_and_masked(channels):
    images = torch.randint(256, (2, channels, 40, 50), dtype=torch.uint8, generator=torch.manual_seed(0))
    expected = images / 255
    expected[..., 0:3, :], expected[..., 10:12, 20:31] = 0, 0
    inputs = Inputs(spaces.Box(0, 255, images.shape[1:], "uint8"), [[0, 2], [10, 11, 20, 30]])
    torch.testing.assert_close(inputs(images), expected)


@pytest.mark.parametrize("shape", [(4, 84, 84), (3, 36, 48), (1, 42, 44)])
def test_images_read_in_blocks_give_the_plain_convolutions_features_and_gradients(shape):
    torch.manual_seed(0)
    actor = Actor(spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2), Architecture([]))
    images, weights = torch.randint(256, (3, *shape), dtype=torch.uint8), list(actor.trunk.parameters())
    both = actor.features(images), actor.trunk(images / 255)
    torch.testing.assert_close(*([each, *torch.autograd.grad(each.square().sum(), weights)] for each in both))


def test_an_untrained_atari_policy_sees_a_ball_move_better_than_it_sees_one_at_rest():
    torch.manual_seed(0)
    first = Actor.untrained(task_of("env=breakout"), [], "ReLU", 0).trunk[0]
    resting, moving = torch.zeros(2, 1, 4, 84, 84)
    resting[0, :, 40, 40], moving[0, range(4), range(40, 44), 40] = 1, 1
    assert first(moving).norm() > 5 * first(resting).norm() > 0
