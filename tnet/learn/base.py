"""The parameters, the fitted attributes and the methods that the two estimators share."""

import copy
import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tnet.backend.dtypes import DType, get_dtype_name
from tnet.backend.namespaces import Array, use_full_precision
from tnet.errors import StructureError
from tnet.graph.network import Network, require_network
from tnet.graph.structure import Structure
from tnet.learn.features import Features
from tnet.learn.fitting import TrainingTable, convert_rtol, fit_network, select_dtype
from tnet.learn.initialization import build_model_structure
from tnet.learn.losses import build_weighted_squared_loss, read_loss
from tnet.learn.options import TrainingOptions
from tnet.learn.prediction import (
    add_trend,
    compute_leg_features,
    evaluate_network,
    evaluate_trend,
    move_to_host,
)
from tnet.learn.preparation import PreparedRows, prepare_rows
from tnet.learn.rows import Rows
from tnet.learn.training import History
from tnet.learn.trend import Trend, fit_trend, subsample_rows
from tnet.learn.tuning import fit_direct_trend, tune_model
from tnet.linalg.truncation import TruncationOptions
from tnet.validation import check_nonnegative

INPUT_DTYPES = [np.float64, np.float32]
"""`X` keeps either dtype, and any other is converted to the first."""

MAX_TREND_ROWS = 10_000
"""The most rows on which a fitted network is evaluated, to estimate its trend."""

SEED_LIMIT = 2**31
"""The bound of the seed that is drawn from `random_state`, which any platform's integers hold."""


class TensorNetworkModel(BaseEstimator):  # type: ignore[misc]
    """A weight tensor as a network, times the outer product of each column's features.

    This is the base class of `TensorNetworkClassifier` and `TensorNetworkRegressor`. On a chain, a
    sweep takes time linear in the rows and in the columns, and quadratic in `max_rank`.

    Parameters
    ----------
    pattern : networkx.Graph, optional
        The graph, with one mode for each column. By default a chain over the columns.
    max_rank : int, sequence, mapping or None, default 20
        The largest size of every bond, or of each.
    rtol : float, optional
        The error that each split may make on the data, relative to the outputs. For a regressor
        it is relative to the standard deviation of each target.
    method : {"dmrg", "alternating"}, default "dmrg"
        `"dmrg"` updates pairs and adapts the ranks. `"alternating"` updates single nodes, at ranks
        that are fixed from the start.
    feature_map : str or callable, default "auto"
        `"auto"` is a polynomial of higher degree the fewer columns there are. The others are
        `"affine"` for [a, 1], `"cosine_sine"`, `"polynomial"`, `"fourier"`, `"one_hot"`, or a
        function from scaled values (samples, columns) to features (samples, columns, size).
    loss : {"auto", "squared", "cross_entropy"} or callable, default "auto"
        `"auto"` is cross-entropy for a classifier, and squared loss for a regressor. A function
        takes outputs and targets of shape (samples, outputs), and returns each sample's loss and
        the gradient.
    learning_rate : float, optional
        The length of a plain gradient step on the mean loss. By default the steps are
        preconditioned, and need none.
    n_sweeps : float, default 2
        The most sweeps. A sweep goes there and back, so 0.5 is one pass along a chain.
    random_state : int, numpy.random.RandomState or None, default 0
        The seed of the validation split, of subsamples, and of the directions that expand bonds.
    degree : int, optional
        The degree of a polynomial or Fourier map. It is 2 by default, except for `"auto"`.
    spread : float, "auto" or None, default "auto"
        The sum of the scaled columns' variances; more gives a rougher function. `"auto"` selects
        it from the data, and None leaves the columns unscaled.
    ridge : float or "auto", default "auto"
        The weight of ½‖W‖² beside the summed loss. The intercept is not penalized.
    orthogonalize : bool, default True
        Whether alternating steps leave isometries behind them.
    early_stopping : bool, default False
        Whether to hold out `validation_fraction` of the rows, stop when two sweeps do not lower
        the loss on them, and keep the best network. Repeats of a row are held out together.
    validation_fraction : float, default 0.1
        The share of the rows to hold out.
    warm_start : bool, default False
        Whether `fit` continues from the fitted network, with the scaling that it was fitted with.
    memory_limit : float, optional
        The bytes that environments may take; by default half of the machine's. If recomputing
        them is not enough, each sweep reads a random share of the rows.
    progress : bool, optional
        Whether to show a bar. By default it appears if training is slow.

    Attributes
    ----------
    network_ : Network
        The weights. Its outputs are the feature legs in column order, then the output edge.
    history_ : History
        The losses, the largest rank and the time after each sweep.
    spread_ : float
        The spread that was used.
    ridge_ : float
        The ridge that was used; for several targets, the least of theirs.
    target_weights_ : array or None
        For several targets, `ridge_` divided by the ridge of each.

    References
    ----------
    E. M. Stoudenmire and D. J. Schwab, "Supervised learning with tensor networks", Advances in
    Neural Information Processing Systems 29 (2016).
    """

    network_: Network
    history_: History
    scaling_: Features
    trend_: Trend | None

    def __init__(
        self,
        pattern: Any = None,
        max_rank: Any = 20,
        rtol: float | None = None,
        method: str = "dmrg",
        feature_map: Any = "auto",
        loss: Any = "auto",
        learning_rate: float | None = None,
        n_sweeps: float = 2,
        random_state: Any = 0,
        *,
        degree: int | None = None,
        spread: float | str | None = "auto",
        ridge: float | str = "auto",
        orthogonalize: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        memory_limit: float | None = None,
        progress: bool | None = None,
    ) -> None:
        self.pattern = pattern
        self.max_rank = max_rank
        self.rtol = rtol
        self.method = method
        self.feature_map = feature_map
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_sweeps = n_sweeps
        self.random_state = random_state
        self.degree = degree
        self.spread = spread
        self.ridge = ridge
        self.orthogonalize = orthogonalize
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.memory_limit = memory_limit
        self.progress = progress

    def features(self, X: Any) -> Array:
        """Compute the features that the legs of `network_` read.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples, legs, size)
            The features. A column that several nodes of the pattern hold has a leg on each.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.

        Examples
        --------
        >>> from tnet.learn import TensorNetworkRegressor
        >>> X = np.random.default_rng(0).random((30, 2))
        >>> TensorNetworkRegressor(degree=3).fit(X, X[:, 0]).features(X).shape
        (30, 2, 4)
        """
        x = self._read_rows(X)
        dtype = get_dtype_name(self.network_.dtype)
        return compute_leg_features(self.scaling_, self.columns_, x, dtype).transpose(2, 0, 1)

    def predict_trend(self, X: Any) -> Array:
        """Compute the linear term that is added to the outputs of `network_`.

        It holds the effect of values beyond the training range. For a regressor it also holds the
        slopes on heavy-tailed or rarely set columns, and on rows that are far from the mean.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples, outputs)
            A column for each class or target.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.

        Examples
        --------
        >>> from tnet.learn import TensorNetworkRegressor
        >>> X = np.linspace(0, 10, 50)[:, None]
        >>> model = TensorNetworkRegressor().fit(X, 3 * X[:, 0])
        >>> model.predict_trend([[5], [20.5]]).round().tolist()
        [[0.0], [30.0]]
        """
        x = self._read_rows(X)
        output_count = math.prod(self._get_output_shape())
        return evaluate_trend(self.trend_, self.scaling_, x) * np.ones(output_count)

    def with_network(self, network: Network) -> Self:
        """Return a fitted copy with other weights, such as truncated ones.

        Parameters
        ----------
        network : Network
            The weights, of the shape of `network_`.

        Returns
        -------
        estimator
            A shallow copy whose `network_` is `network`.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.
        StructureError
            If the shapes differ.

        Examples
        --------
        >>> import tnet
        >>> X = np.random.default_rng(0).random((30, 2))
        >>> model = tnet.learn.TensorNetworkRegressor().fit(X, X.sum(axis=1))
        >>> model.with_network(tnet.truncate(model.network_, max_rank=2).network).network_.bonds
        {'r0': 2}
        """
        check_is_fitted(self)
        if require_network(network).shape != self.network_.shape:
            raise StructureError(
                f"network must have the same shape as network_, {self.network_.shape}, not "
                f"{network.shape}."
            )
        model = copy.copy(self)
        model.network_ = network
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _read_rows(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, move_to_host(X), dtype=INPUT_DTYPES, reset=False)

    def _read_training_data(self, X: Any, y: Any, **validation_options: Any) -> tuple[Array, Array]:
        """Validate `X` and `y`. A cold start drops `network_`, which a new scaling invalidates."""
        reset = not self._is_warm_start()
        x, y = validate_data(
            self,
            move_to_host(X),
            move_to_host(y),
            dtype=INPUT_DTYPES,
            reset=reset,
            **validation_options,
        )
        if reset and hasattr(self, "network_"):
            del self.network_
        return x, y

    def _predict_outputs(self, X: Any) -> Array:
        """Return the network's outputs plus the trend, of shape (samples, outputs)."""
        x = self._read_rows(X)
        outputs = evaluate_network(self.network_, self.scaling_, self.columns_, x)
        return add_trend(outputs, evaluate_trend(self.trend_, self.scaling_, x))

    def _get_output_shape(self) -> tuple[int, ...]:
        """Return the size of the output edge as a shape, which is empty if there is none."""
        return self.network_.shape[len(self.columns_) :]

    def _resolve_loss(self) -> Any:
        """Return the `loss` parameter, with `"auto"` replaced by the name that it stands for."""
        if isinstance(self.loss, str) and self.loss == "auto":
            return "cross_entropy" if is_classifier(self) else "squared"
        return self.loss

    def _has_squared_loss(self) -> bool:
        loss = self._resolve_loss()
        return isinstance(loss, str) and loss == "squared"

    def _is_least_squares(self) -> bool:
        """Return whether the outputs estimate real targets, which may be shifted and scaled."""
        return not is_classifier(self) and self._has_squared_loss()

    def _is_warm_start(self) -> bool:
        return self.warm_start and hasattr(self, "network_")

    @use_full_precision
    def _fit_rows(self, rows: Rows, X: Any) -> None:
        """Set the fitted attributes. The sweeps run on the device of `X`."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(SEED_LIMIT))
        has_output = rows.targets.ndim > 1
        structure, columns = build_model_structure(self.pattern, rows.x.shape[1], has_output)
        fraction = None
        if self.early_stopping:
            fraction = check_nonnegative(self.validation_fraction, "validation_fraction")
        is_categorical = self.feature_map in ("one_hot", "one-hot")
        data = prepare_rows(rows, is_categorical, is_classifier(self), fraction, rng)
        if self._is_warm_start():
            is_least_squares = self._is_least_squares()
            self.trend_ = fit_direct_trend(self.scaling_, data.independent_rows, is_least_squares)
        else:
            self.columns_ = np.array(columns)
            self._tune_hyperparameters(data)
        self._train_network(structure, data, X, rng)
        if self.trend_ is None and self.scaling_.spread:
            # The targets are not on the scale of the outputs, so the trend is that of the network.
            sample = subsample_rows(self.scaling_, data.independent_rows, MAX_TREND_ROWS)
            outputs = evaluate_network(self.network_, self.scaling_, self.columns_, sample.x)
            sample = sample._replace(targets=outputs.astype(float))
            self.trend_ = fit_trend(self.scaling_, sample, allow_direct=False)

    def _tune_hyperparameters(self, data: PreparedRows) -> None:
        """Set `scaling_`, `trend_`, `spread_`, `ridge_` and `target_weights_`."""
        self.scaling_, self.trend_, self.spread_, ridges = tune_model(
            data,
            self.feature_map,
            self.degree,
            self.spread,
            is_classification=is_classifier(self),
            is_least_squares=self._is_least_squares(),
        )
        ridge = ridges.min() if self.ridge == "auto" else self.ridge
        self.ridge_ = check_nonnegative(ridge, "ridge")
        self.target_weights_ = ridges.min() / ridges if len(ridges) > 1 else None

    def _train_network(
        self, structure: Structure, data: PreparedRows, X: Any, rng: np.random.Generator
    ) -> None:
        """Set `network_` and `history_`."""
        rows = data.rows
        dtype = select_dtype(rows.x, is_classifier(self))
        options = self._read_training_options(structure, dtype)
        targets = rows.targets
        if not is_classifier(self):
            targets = targets - evaluate_trend(self.trend_, self.scaling_, rows.x)
            options = options._replace(truncation=convert_rtol(options.truncation, rows, targets))
        features = compute_leg_features(self.scaling_, self.columns_, rows.x, dtype)
        table = TrainingTable(features, targets, rows.weights, data.validation_count)
        start = self.network_ if self._is_warm_start() else structure
        self.network_, self.history_ = fit_network(start, table, self.spread_, options, X, rng)

    def _read_training_options(self, structure: Structure, dtype: DType) -> TrainingOptions:
        loss = read_loss(self._resolve_loss())
        has_target_ridges = self.ridge == "auto" and self.target_weights_ is not None
        if has_target_ridges and self.learning_rate is None and self._is_least_squares():
            loss = build_weighted_squared_loss(self.target_weights_)
        options = TrainingOptions.read_arguments(
            method=self.method,
            loss=loss,
            truncation=TruncationOptions.read_arguments(
                self.max_rank, self.rtol, structure.bonds, dtype
            ),
            n_sweeps=self.n_sweeps,
            learning_rate=self.learning_rate,
            orthogonalize=self.orthogonalize,
            ridge=self.ridge_ if self.ridge == "auto" else self.ridge,
            memory_limit=self.memory_limit,
            progress=self.progress,
        )
        return options._replace(has_free_intercept=True)
