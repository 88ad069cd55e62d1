import numpy as np
import pytest
from scipy.special import expit

from ctlung import InputError, deep
from ctlung.io.pictures import load_picture

TILES = np.kron(np.random.default_rng(0).integers(256, size=(2, 14, 14, 3)), np.ones((16, 16, 1))).astype(
    "u1"
)


def plain_maps(torch, model, tiles):
    config = model.pretrained_cfg
    images = torch.tensor((tiles / 255 - config["mean"]) / config["std"]).float().permute(0, 3, 1, 2)
    with torch.inference_mode():
        return model.eval().forward_features(images)


def timm_densenet(torch, tiles):
    import timm

    maps = plain_maps(torch, timm.create_model("densenet121.tv_in1k", pretrained=True), tiles)
    return maps.flatten(2).mT.numpy()


def test_the_rearranged_densenet_equals_timms(torch):
    np.testing.assert_allclose(deep.Backbone(exact=True)(TILES), timm_densenet(torch, TILES), atol=0.02)


def test_the_fastest_precision_stays_close_on_real_tissue(torch, backbone, histology):
    tiles = np.stack([load_picture(file, color=True) for file in sorted(histology.rglob("*.jpeg"))[::12]])
    ours, theirs = backbone(tiles).mean(axis=1), timm_densenet(torch, tiles).mean(axis=1)
    assert (np.linalg.norm(ours - theirs, axis=1) < 0.05 * np.linalg.norm(theirs, axis=1)).all()


@pytest.mark.parametrize(("name", "shape"), [("resnet10t", (49, 512)), ("vit_tiny_patch16_384", (576, 192))])
def test_a_folder_gives_another_backbone(torch, tmp_path, name, shape):
    import timm

    model = timm.create_model(name)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    backbone = deep.Backbone(tmp_path, exact=True)
    assert backbone.map_shape == shape
    if name == "resnet10t":
        np.testing.assert_allclose(backbone(TILES), plain_maps(torch, model, TILES).flatten(2).mT, atol=1e-3)


def test_a_wrong_backbone_is_named(torch, tmp_path):
    with pytest.raises(InputError, match="'densenet12' is neither a folder nor a model"):
        deep.Backbone("densenet12")
    with pytest.raises(InputError, match="could not be loaded"):
        deep.Backbone(tmp_path)


def problem(count=90):
    """Whole maps in two views, in which one channel for each of three classes is raised."""
    labels = np.arange(count) % 3
    maps = np.random.default_rng(0).random((count, 2, 4, 16)) + np.eye(16)[labels][:, None, None]
    return maps.astype(np.float16), labels


def pooled(maps):
    return np.stack([maps.mean(axis=2), maps.max(axis=2)], axis=2)


@pytest.mark.parametrize("flatten", [False, True])
def test_the_published_head_equals_the_papers_formula(torch, flatten):
    maps, labels = problem()
    maps = maps.astype(np.float32)
    given = maps if flatten else pooled(maps)
    head = deep.DenseHead(flatten=flatten, regularize=False, epochs=1, random_state=0).fit(given, labels)

    def layer(name, values):
        return values @ head.weights_[f"{name}.weight"].T + head.weights_[f"{name}.bias"]

    def shared(values):
        return layer("attention.shared.2", layer("attention.shared.0", values).clip(0))

    first = maps[:, 0]
    weighted = first * expit(shared(first.mean(axis=1)) + shared(first.max(axis=1)))[:, None]
    inputs = weighted.reshape(len(maps), -1) if flatten else weighted.mean(axis=1)
    expected = layer("dense.2", layer("dense.0", inputs).clip(0)).clip(0)
    assert expected.shape == (90, 128) and head.weights_["attention.shared.0.weight"].shape == (2, 16)
    np.testing.assert_allclose(head.transform(given), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"attention": False}, {"flatten": True}, {"batch_size": 64}])
def test_the_head_learns_and_repeats_itself(torch, options):
    maps, labels = problem(120)
    maps = maps if options.get("flatten") else pooled(maps)
    state = torch.get_rng_state()
    head, again = (
        deep.DenseHead(epochs=8, random_state=0, **options).fit(maps[:90], labels[:90]) for _ in "ab"
    )
    features = head.transform(maps)
    nearest = np.linalg.norm(features[90:, None] - features[:90], axis=2).argmin(axis=1)
    assert (labels[nearest] == labels[90:]).all() and head.loss_curve_[-1] < 0.9 * head.loss_curve_[0]
    np.testing.assert_array_equal(again.transform(maps), features)
    assert torch.equal(torch.get_rng_state(), state)


def test_maps_of_the_wrong_kind_are_refused(torch):
    maps, labels = problem()
    with pytest.raises(InputError, match="pooled=True"):
        deep.DenseHead().fit(maps, labels)
    with pytest.raises(InputError, match="do not fit"):
        deep.DenseHead(epochs=1).fit(pooled(maps), labels).transform(pooled(maps)[..., :8])
