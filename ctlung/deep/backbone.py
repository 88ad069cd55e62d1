"""A frozen, pretrained timm network that turns pictures into feature maps."""

import hashlib
import os
from functools import cached_property
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from torch.nn import functional

from ctlung.deep.densenet import fast_densenet, is_plain_densenet
from ctlung.deep.tiles import DEFAULT_BACKBONE, TILE_PIXELS
from ctlung.errors import InputError


def best_device() -> torch.device:
    """A GPU if there is one, else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    # Without these instructions bfloat16 is emulated, and slower than float32.
    capabilities = torch.cpu.get_capabilities()
    native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if device.type == "cpu" and native else torch.float32


def _load(name: str) -> torch.nn.Module:
    is_folder = Path(name).is_dir()
    if not is_folder and not timm.is_model(name):
        raise InputError(
            f"Backbone {name!r} is neither a folder nor a model that timm knows. "
            f"Give a name such as {DEFAULT_BACKBONE}, or a folder with config.json and model.safetensors."
        )
    try:
        return timm.create_model(f"local-dir:{name}" if is_folder else name, pretrained=True).eval()
    except (OSError, RuntimeError, ValueError, KeyError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The weights of backbone {name!r} could not be loaded ({cause}). Check the name and the "
            "connection to the model hub, or name a folder with its config.json and model.safetensors."
        ) from error


class Backbone:
    """A frozen network. It runs on a GPU if there is one, and in bfloat16 on a CPU that has it.

    Parameters
    ----------
    name : str or path
        A timm model, whose weights come from the model hub, or a folder that holds such a model's
        ``config.json`` and ``model.safetensors``.
    exact : bool
        Compute in float32 everywhere.

    Attributes
    ----------
    fingerprint : str
        A digest of the weights.
    """

    def __init__(self, name: str | os.PathLike[str] = DEFAULT_BACKBONE, *, exact: bool = False) -> None:
        folder = Path(name).expanduser()
        self.name = str(folder.absolute()) if folder.is_dir() else os.fspath(name)
        model = _load(self.name)
        digest = hashlib.sha256()
        for values in model.state_dict().values():
            digest.update(values.contiguous().numpy())
        self.fingerprint = digest.hexdigest()

        self.device = best_device()
        self.dtype = torch.float32 if exact else fastest_dtype(self.device)
        # A CPU is fastest while a batch's maps stay in its cache.
        self.batch_size = max(8, 2 * torch.get_num_threads()) if self.device.type == "cpu" else 64

        config = model.pretrained_cfg
        self._size = config["input_size"][1:] if config.get("fixed_input_size") else None
        self._mean, self._deviation = (
            255 * torch.tensor(config[key], device=self.device)[:, None, None] for key in ("mean", "std")
        )
        self._channels = model.num_features
        self._prefix_tokens = getattr(model, "num_prefix_tokens", 0)
        network = fast_densenet(model) if is_plain_densenet(model) else model
        network.to(self.device, self.dtype, memory_format=torch.channels_last)
        self._forward = model.forward_features if network is model else network

    @torch.inference_mode()
    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Run the network on uint8 tiles, shaped (tile, row, column, RGB).

        Returns
        -------
        ndarray
            The float32 maps, shaped (tile, position, channel).
        """
        if tiles.dtype != np.uint8 or tiles.ndim != 4 or tiles.shape[3] != 3:
            raise InputError(
                f"tiles are {tiles.dtype} of shape {tiles.shape}. Stack the results of `to_tile`, "
                "which are uint8 (row, column, 3)."
            )
        batches = torch.tensor(np.ascontiguousarray(tiles)).split(self.batch_size)
        return torch.cat([self._maps(batch) for batch in batches]).numpy()

    @cached_property
    def map_shape(self) -> tuple[int, ...]:
        """(positions, channels) of one tile's map."""
        return self(np.zeros((1, TILE_PIXELS, TILE_PIXELS, 3), np.uint8)).shape[1:]

    def _maps(self, tiles: torch.Tensor) -> torch.Tensor:
        images = (tiles.to(self.device).permute(0, 3, 1, 2) - self._mean) / self._deviation
        if self._size:
            images = functional.interpolate(images, self._size, mode="bilinear", antialias=True)
        maps = self._forward(images.to(self.dtype))
        if maps.ndim == 3:
            maps = maps[:, self._prefix_tokens :]
        elif maps.shape[1] == self._channels:
            maps = maps.permute(0, 2, 3, 1)
        return maps.flatten(1, -2).float().cpu()
