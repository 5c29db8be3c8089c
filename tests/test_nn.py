"""Each fast layer and loss against its plain definition."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from speech import TALK

from vocable.models.tokenizer import Encoder
from vocable.nn import mel
from vocable.nn.losses import aligned_prediction, blank_free_ctc, frame_contrast
from vocable.nn.mamba import Mamba2, MixerConfig
from vocable.nn.quantizers import CosineCodebook, ProductQuantizer, nearest
from vocable.nn.transformer import Attention, Dropout, TransformerConfig
from vocable.nn.warping import counterparts, warp_path
from vocable.recipes.settings import find_recipe, read_settings
from vocable.recipes.tokenizer.config import TokenizerRecipe
from vocable.training.optimizers import orthogonalize

seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def convolved(conv, x, causal):
    kernel = len(conv.taps)
    padded = F.pad(x.T, (kernel - 1, 0) if causal else (kernel // 2, kernel // 2))
    return F.silu(F.conv1d(padded, conv.taps.T[:, None], conv.bias, groups=x.shape[1]).T)


def by_recurrence(layer, x):
    """Mamba-2 as published: one state for each head, stepped through [time, width]."""
    heads, causal = len(layer.skip), layer.directions == 1
    values = convolved(layer.values_conv, layer.values(x), causal).unflatten(1, (heads, -1))
    bc, step = layer.selection(x).split(layer.sizes[1:], dim=-1)
    bc = convolved(layer.selection_conv, bc, causal).unflatten(1, (layer.directions, 2, -1))
    step = F.softplus(step + layer.step_bias).unflatten(1, (layer.directions, heads))
    outputs = [layer.skip[:, None] * frame for frame in values]
    for way, rate in enumerate(layer.log_rate.exp().view(layer.directions, heads)):
        state = torch.zeros(*values.shape[1:], bc.shape[-1])
        for t in reversed(range(len(x))) if way else range(len(x)):
            d, (b, c) = step[t, way, :, None, None], bc[t, way]
            state = torch.exp(-d * rate[:, None, None]) * state + d * values[t, :, :, None] * b
            outputs[t] = outputs[t] + state @ c
    return layer.output(layer.norm(torch.stack(outputs).flatten(1) * F.silu(layer.gate(x))))


@pytest.mark.parametrize(("directions", "kernel", "time"), [(1, 4, 101), (2, 3, 32), (2, 3, 1)])
def test_mamba2_equals_its_recurrence(directions, kernel, time):
    layer = Mamba2(12, MixerConfig(2, 3, 5, kernel, (0.01, 0.5)), directions)
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    x = torch.randn(2, time, 12)
    fast, plain = layer(x), torch.stack([by_recurrence(layer, clip) for clip in x])
    torch.testing.assert_close(fast, plain, atol=2e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(y.square().mean(), list(layer.parameters())) for y in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


def test_the_papers_preset_has_the_published_size():
    encoder = Encoder(read_settings(TokenizerRecipe, find_recipe("search-paper")).model)
    assert sum(parameter.numel() for parameter in encoder.parameters()) == 4_178_944
    torch.testing.assert_close(encoder(torch.randn(1, 20, 96)).norm(dim=-1), torch.ones(1, 20))


@pytest.mark.parametrize("hops", [1, 2, 7, 64])
def test_overlapping_mels_equal_those_of_each_window(hops):
    mels, samples = mel.LogMel(80), torch.from_numpy(TALK[8000:])[: 4 * hops * mel.HOP]
    windows = samples.unfold(0, 2 * hops * mel.HOP, hops * mel.HOP)
    torch.testing.assert_close(mels.overlapping(samples.view(4, -1)), mels(windows), atol=1e-4, rtol=0)


def test_mels_by_products_equal_mels_by_fft():
    frames = torch.from_numpy(TALK[:40_000]).reshape(-1, mel.WINDOW)
    mels = mel.LogMel(80)
    torch.testing.assert_close(
        mels._by_products(frames), mel.power_spectrum(frames) @ mels.filters, atol=1e-3, rtol=1e-3
    )


@given(seeds, st.integers(1, 5), st.lists(st.integers(0, 2), min_size=1, max_size=6))
def test_blank_free_ctc_equals_the_sum_over_all_paths(seed, frames, target):
    logits = torch.from_numpy(np.random.default_rng(seed).normal(size=(frames, 3))).requires_grad_()
    log_probs = logits.log_softmax(-1)

    def collapsed(tokens):
        return [token for token, _ in itertools.groupby(tokens)]

    paths = [path for path in itertools.product(range(3), repeat=frames) if collapsed(path) == collapsed(target)]
    # A longer neighbour in the batch must not matter.
    longer = torch.zeros(7, 3).double().log_softmax(-1)
    loss = blank_free_ctc([log_probs, longer], [torch.tensor(target), torch.tensor([0, 1])])[0]
    expected = (
        -torch.stack([log_probs[range(frames), path].sum() for path in paths]).logsumexp(0)
        if paths
        else 0 * logits.sum()
    )
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits, retain_graph=True) for x in (loss, expected)))


def all_paths(i, j):
    if (i, j) == (0, 0):
        return [[(0, 0)]]
    before = [(a, b) for a, b in ((i - 1, j - 1), (i - 1, j), (i, j - 1)) if a >= 0 and b >= 0]
    return [[*path, (i, j)] for cell in before for path in all_paths(*cell)]


@given(seeds, st.integers(1, 5), st.integers(1, 5))
def test_dtw_equals_the_best_of_all_paths(seed, rows, columns):
    around = np.random.default_rng(seed).uniform(-1, 1, (1, rows + 3, columns + 2)).astype(np.float32)
    similarity = around[0, 2:-1, 1:-1]
    best = min(all_paths(rows - 1, columns - 1), key=lambda path: sum(1 - similarity[cell] for cell in path))
    assert list(map(tuple, warp_path(similarity.copy()))) == best
    forward, backward = counterparts(around, np.array([[2, 2 + rows]]), np.array([[1, 1 + columns]]))
    likeliest = sorted(best, key=lambda cell: similarity[cell])
    assert forward[0].tolist() == [-1, -1, *(dict(likeliest)[i] + 1 for i in range(rows)), -1]
    assert backward[0].tolist() == [-1, *({j: i for i, j in likeliest}[j] + 2 for j in range(columns)), -1]


def test_contrast_takes_negatives_only_from_other_words():
    anchors, others = F.normalize(torch.randn(3, 2, 4), dim=-1), F.normalize(torch.randn(3, 5, 4), dim=-1)
    matches, labels = torch.tensor([[3, -1], [-1, -1], [-1, -1]]), torch.tensor([7, 7, 9])
    logits = torch.cat([others[0, 3:4], others[2]]) @ anchors[0, 0] / 0.2
    torch.testing.assert_close(frame_contrast(anchors, others, matches, labels, 99, 0.2), -logits.log_softmax(0)[0])


def test_aligned_prediction_reads_the_counterparts_token():
    log_probs = torch.tensor([[[0.5, 0.25, 0.25], [0.1, 0.1, 0.8], [0.3, 0.3, 0.4]]]).log()
    loss = aligned_prediction(log_probs, torch.tensor([[2, 0]]), torch.tensor([[1, 0, -1]]))
    assert loss.item() == pytest.approx(-(math.log(0.5) + math.log(0.8)) / 2)


def test_the_codebook_follows_moving_averages_and_revives_dead_codes():
    codebook, axes = CosineCodebook(3, 3, decay=0.7, dead_below=2), torch.eye(3)
    codebook.sums.copy_(10 * axes)
    codebook.counts.copy_(torch.tensor([10, 10, 2.5]))
    tilted = F.normalize(torch.tensor([1, 0.5, 0]), dim=0)
    codebook.update(tilted.expand(20, 3))
    torch.testing.assert_close(codebook.counts, torch.tensor([13.0, 7, 2]))
    torch.testing.assert_close(
        codebook.codes, torch.stack([F.normalize(7 * axes[0] + 6 * tilted, dim=0), axes[1], tilted])
    )


@pytest.mark.parametrize("width", [1, 4, 8, 20])
def test_nearest_equals_the_least_distance(width):
    points, centres = torch.randn(3, 50, width), torch.randn(64, width)
    distances = (points[..., None, :] - centres).square().sum(-1)
    assert torch.equal(nearest(points, centres), distances.argmin(-1))


def test_product_codes_rebuild_their_vectors():
    quantizer, vectors = ProductQuantizer(8, 4), torch.randn(3000, 8)
    quantizer.fit(vectors)
    rebuilt = quantizer.centres[torch.arange(4), quantizer(vectors)].flatten(1)
    assert (rebuilt - vectors).square().mean() < 0.02


def test_muon_evens_out_singular_values():
    matrix = torch.randn(1, 16, 40) * torch.logspace(0, -1.2, 16)[:, None]
    values = torch.linalg.svdvals(orthogonalize(matrix))
    assert 0.65 < values.min() <= values.max() < 1.35


@pytest.mark.parametrize("padded", [False, True])
def test_attention_by_products_in_bfloat16_equals_the_fused_kernel(padded):
    layer, x = Attention(TransformerConfig(32, 1, 2, 32), bias=True), 3 * torch.randn(2, 20, 32)
    mask = (torch.arange(20) < torch.tensor([[20], [7]]))[:, None, None] if padded else None
    with torch.autocast("cpu", torch.bfloat16):
        quick = layer(x, None, mask)
    torch.testing.assert_close(quick.float(), layer(x, None, mask), atol=0.05, rtol=0)


def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean():
    layer, ones = Dropout(0.1), torch.ones(20_001, 4)
    assert (layer(ones) == 0).float().mean(dim=0).tolist() == pytest.approx([0.1] * 4, abs=0.01)
    assert layer(ones).mean() == pytest.approx(1, abs=0.01)
    assert torch.equal(layer.eval()(ones), ones)
