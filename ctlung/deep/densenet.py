"""A frozen DenseNet, rearranged to move less memory. It computes the same map as timm's."""

import torch
from timm.models.densenet import DenseBlock, DenseNet, DenseTransition
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval


class _NormRelu(nn.Module):
    """A frozen batch normalisation and ReLU, which reads a slice of channels without copying it first."""

    scale: torch.Tensor
    shift: torch.Tensor

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        self.register_buffer("scale", scale.detach()[:, None, None])
        self.register_buffer("shift", (norm.bias - scale * norm.running_mean).detach()[:, None, None])

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(self.shift, maps, self.scale).relu_()


class _Block(nn.Module):
    """A dense block whose layers write into one array, where timm joins all earlier maps for each layer."""

    def __init__(self, block: DenseBlock) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                _NormRelu(layer.norm1),
                fuse_conv_bn_eval(layer.conv1, layer.norm2),
                nn.ReLU(inplace=True),
                layer.conv2,
            )
            for layer in block.values()
        )
        self.growth = next(iter(block.values())).conv2.out_channels

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        count, filled, height, width = maps.shape
        channels = filled + self.growth * len(self.layers)
        joined = maps.new_empty(count, height, width, channels).permute(0, 3, 1, 2)
        joined[:, :filled] = maps
        for layer in self.layers:
            joined[:, filled : filled + self.growth] = layer(joined[:, :filled])
            filled += self.growth
        return joined


class _Transition(nn.Module):
    """Averaging commutes with a 1 x 1 convolution, which then has a quarter of the pixels to work on."""

    def __init__(self, transition: DenseTransition) -> None:
        super().__init__()
        self.norm = _NormRelu(transition.norm)
        self.conv = transition.conv

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.conv(functional.avg_pool2d(self.norm(maps), 2))


def is_plain_densenet(model: nn.Module) -> bool:
    """Whether the model has the classic stem and pooling, which `fast_densenet` assumes."""
    if not isinstance(model, DenseNet):
        return False
    stem = [name for name, _ in model.features.named_children()][:4]
    return stem == ["conv0", "norm0", "pool0", "denseblock1"] and isinstance(
        model.features.pool0, nn.MaxPool2d
    )


def fast_densenet(model: DenseNet) -> nn.Sequential:
    """The equal of ``model.forward_features``, for a model in evaluation mode and channels-last input."""
    conv, norm, pool, *stages, last_norm = model.features
    return nn.Sequential(
        fuse_conv_bn_eval(conv, norm),
        pool,  # ReLU commutes with a maximum, and there are fewer pixels after it.
        nn.ReLU(inplace=True),
        *(_Block(stage) if isinstance(stage, DenseBlock) else _Transition(stage) for stage in stages),
        _NormRelu(last_norm),
    )
