"""Channel attention and the dense layers that are trained on a frozen backbone's maps."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ctlung._checks import require_range
from ctlung.deep.backbone import best_device, fastest_dtype
from ctlung.deep.cache import Maps
from ctlung.errors import InputError

FEATURES = 128
_HIDDEN = 512
_REDUCTION = 8
_PUBLISHED_BATCH = 16
_MAX_STEPS_PER_EPOCH = 64
_DROPOUT = 0.5
_LABEL_SMOOTHING = 0.1
# The scale is learned from a sample of at most this many values.
_SCALE_VALUES = 2**24
_MIN_BFLOAT16_BATCH = 64
_TRANSFORM_BATCH = 256


class ChannelAttention(nn.Module):
    """The weight of each channel: ``sigmoid(MLP(mean) + MLP(maximum))``, with one shared MLP.

    References
    ----------
    Roy A et al. Adaptive genetic algorithm based deep feature selector for cancer detection in lung
    histopathological images. Sci Rep 2025. doi:10.1038/s41598-025-86362-8
    """

    def __init__(self, channels: int, reduction: int = _REDUCTION) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.shared = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def forward(self, mean: torch.Tensor, maximum: torch.Tensor) -> torch.Tensor:
        """Weigh the channels by each one's mean and maximum, both shaped (picture, channel).

        Returns
        -------
        Tensor
            A weight from 0 to 1 for each channel, in the same shape.
        """
        return self.shared(torch.stack([mean, maximum])).sum(dim=0).sigmoid()


class _Network(nn.Module):
    """From maps to the 128 features."""

    center: torch.Tensor
    spread: torch.Tensor

    def __init__(
        self, positions: int, channels: int, attention: bool, flatten: bool, regularize: bool
    ) -> None:
        super().__init__()
        self.flatten, self.regularize = flatten, regularize
        self.register_buffer("center", torch.zeros(1 if flatten else positions, channels))
        self.register_buffer("spread", torch.ones_like(self.center))
        self.attention = ChannelAttention(channels) if attention else None
        self.dense = nn.Sequential(
            nn.Linear(channels * (positions if flatten else 1), _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, FEATURES),
            nn.ReLU(),
        )

    def learn_scale(self, maps: torch.Tensor) -> None:
        spread, self.center = torch.std_mean(_root(maps).view(-1, *self.center.shape), dim=0, correction=0)
        # The added part keeps a channel that is almost always silent from being blown up.
        self.spread = spread + 0.1 * spread.mean(dim=1, keepdim=True) + 1e-6

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if self.regularize:
            maps = (_root(maps) - self.center) / self.spread
        if self.regularize and self.training:
            maps = maps * ((torch.rand_like(maps[:, :1]) > _DROPOUT) / (1 - _DROPOUT))
        mean, maximum = (maps.mean(dim=1), maps.amax(dim=1)) if self.flatten else maps.unbind(dim=1)
        # A channel has one weight at all positions, so weighting its mean equals pooling the weighted map.
        weighted = maps if self.flatten else mean[:, None]
        if self.attention:
            weighted = weighted * self.attention(mean, maximum)[:, None]
        return self.dense(weighted.flatten(1))


def _root(maps: torch.Tensor) -> torch.Tensor:
    return maps.abs().sqrt().copysign(maps)


class DenseHead(TransformerMixin, BaseEstimator):
    """Channel attention, then dense layers of 512 and 128 units, trained with Adam on cross-entropy.

    It takes the result of `extract_maps`, and gives the 128 values of the last hidden layer. In each epoch a
    picture is shown once, in one of its views; `transform` reads the first, unturned view.

    Parameters
    ----------
    attention : bool
    flatten : bool
        Feed the whole weighted map to the dense layers, as published, and not its mean over positions.
        It needs maps that were extracted with ``pooled=False``.
    regularize : bool
        Standardise the square roots of the maps, drop half the channels in training, smooth the labels, and
        let the learning rate fall to zero. The published head does none of these.
    epochs : int
    batch_size : int, optional
        By default 16, or what keeps an epoch to 64 steps.
    learning_rate : float
    random_state : int, RandomState or None

    Attributes
    ----------
    weights_ : dict of ndarray
    loss_curve_ : ndarray
        The mean training loss of each epoch.

    References
    ----------
    Roy A et al. Adaptive genetic algorithm based deep feature selector for cancer detection in lung
    histopathological images. Sci Rep 2025. doi:10.1038/s41598-025-86362-8
    """

    def __init__(
        self,
        *,
        attention: bool = True,
        flatten: bool = False,
        regularize: bool = True,
        epochs: int = 25,
        batch_size: int | None = None,
        learning_rate: float = 0.001,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.attention = attention
        self.flatten = flatten
        self.regularize = regularize
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Maps, y: ArrayLike) -> Self:
        """Train on the maps ``X`` from `extract_maps`, with a label for each picture.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.check_settings()
        self._check(X)
        classes, codes = np.unique(np.asarray(y), return_inverse=True)
        if len(codes) != len(X):
            raise InputError(f"There are {len(codes)} labels for {len(X)} pictures. Give one for each.")
        rng, device = check_random_state(self.random_state), best_device()
        with torch.random.fork_rng():
            torch.manual_seed(rng.randint(2**31 - 1))
            network = self._network(X)
            if self.regularize:
                sample = rng.permutation(len(X))[: max(2, _SCALE_VALUES // math.prod(X.shape[2:]))]
                network.learn_scale(torch.from_numpy(X[sample, 0]).float())
            classifier = nn.Sequential(network, nn.Linear(FEATURES, len(classes))).to(device)
            self.loss_curve_ = np.array(list(self._train(classifier, X, codes, rng, device)))
        if not np.isfinite(self.loss_curve_).all():
            raise InputError(f"Training diverged at a learning rate of {self.learning_rate}. Lower it.")
        self.weights_ = {name: values.cpu().numpy() for name, values in network.state_dict().items()}
        return self

    def _train(
        self,
        classifier: nn.Module,
        X: Maps,
        codes: np.ndarray,
        rng: np.random.RandomState,
        device: torch.device,
    ) -> Iterator[float]:
        """Yield each epoch's mean loss."""
        size = self.batch_size or max(_PUBLISHED_BATCH, math.ceil(len(X) / _MAX_STEPS_PER_EPOCH))
        # Rounding the weights at each step pays only if a batch does enough with them.
        use_bfloat16 = fastest_dtype(device) == torch.bfloat16 and size >= _MIN_BFLOAT16_BATCH
        optimizer = torch.optim.Adam(classifier.parameters(), self.learning_rate, fused=True)
        loss_of = nn.CrossEntropyLoss(label_smoothing=_LABEL_SMOOTHING if self.regularize else 0.0)
        for epoch in range(self.epochs):
            if self.regularize:
                optimizer.param_groups[0]["lr"] = self.learning_rate * (1 - epoch / self.epochs)
            total = torch.zeros((), device=device)
            for rows in np.array_split(rng.permutation(len(X)), math.ceil(len(X) / size)):
                maps = torch.from_numpy(X[rows, rng.randint(X.shape[1], size=len(rows))]).to(device).float()
                with torch.autocast("cpu", enabled=use_bfloat16):
                    loss = loss_of(classifier(maps), torch.from_numpy(codes[rows]).to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.detach() * len(rows)
            yield total.item() / len(X)

    @torch.inference_mode()
    def transform(self, X: Maps) -> np.ndarray:
        """The features of each picture's first view.

        Returns
        -------
        ndarray
            Shaped (pictures, 128).
        """
        check_is_fitted(self)
        self._check(X)
        with torch.device("meta"):
            network = self._network(X).eval()
        try:
            network.load_state_dict(
                {name: torch.from_numpy(w) for name, w in self.weights_.items()}, assign=True
            )
        except RuntimeError as error:
            raise InputError(
                f"The head's weights do not fit maps of shape {X.shape[2:]}. Use its own backbone."
            ) from error
        batches = np.array_split(np.arange(len(X)), math.ceil(len(X) / _TRANSFORM_BATCH))
        return torch.cat([network(torch.from_numpy(X[rows, 0]).float()) for rows in batches]).double().numpy()

    def _network(self, X: Maps) -> _Network:
        return _Network(X.shape[2], X.shape[3], self.attention, self.flatten, self.regularize)

    def check_settings(self) -> None:
        """Raise `InputError` for a setting that `fit` would refuse, before any data is at hand."""
        require_range("epochs", self.epochs, 1)
        require_range("learning_rate", self.learning_rate, 1e-9, 1)
        if self.batch_size is not None:
            require_range("batch_size", self.batch_size, 1)

    def _check(self, X: Maps) -> None:
        # Pooled maps have two positions: the mean and the maximum. Only whole maps can be flattened.
        if len(X.shape) != 4 or not len(X) or self.flatten == (X.shape[2] == 2):
            raise InputError(
                f"The maps have shape {X.shape}, and flatten is {self.flatten}. "
                f"Give the result of extract_maps(..., pooled={not self.flatten})."
            )
