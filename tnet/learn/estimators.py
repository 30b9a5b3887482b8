"""The classifier and the regressor."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError
from tnet.learn.base import TensorNetworkModel
from tnet.learn.datasets import read_sample_weights
from tnet.learn.losses import compute_softmax
from tnet.learn.rows import Rows
from tnet.learn.target_scales import scale_outputs, select_target_exponents

SOFTPLUS_SHARPNESS = 50
"""Under squared loss, scores are clipped at 0 by a softplus of this sharpness. A hard clip would
tie all negative scores, so that the most probable class might not be the predicted one."""

MIN_SOFTPLUS = 1e-300
"""This is added to each clipped score, so that their sum is never 0."""


class TensorNetworkClassifier(ClassifierMixin, TensorNetworkModel):  # type: ignore[misc]
    """A tensor-network classifier, by default on cross-entropy.

    `TensorNetworkModel` describes the parameters and the other fitted attributes.

    Attributes
    ----------
    classes_ : array
        The sorted class labels, in the order of the output edge.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> TensorNetworkClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the classifier. Ctrl-C during the sweeps gives a warning and a usable model.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows. The sweeps run in its array library, and on its device.
        y : array-like of shape (samples,)
            The class of each row.
        sample_weight : array-like of shape (samples,), optional
            The weight of each row, which equals a repetition.

        Returns
        -------
        TensorNetworkClassifier
            This estimator.

        Raises
        ------
        ArgumentError
            If a parameter is invalid, `y` has only one class, or a warm start adds a class.
        StructureError
            If `pattern` is disconnected, has a hyperedge, or does not match the columns of `X`.
        TooLargeError
            If a step on `pattern` is too costly, or `memory_limit` holds too few rows.
        DivergenceError
            If `learning_rate` is too large.

        Examples
        --------
        >>> TensorNetworkClassifier().fit([[0], [1], [2], [3]], list("bbaa")).classes_.tolist()
        ['a', 'b']
        """
        x, y = self._read_training_data(X, y)
        check_classification_targets(y)
        weights = read_sample_weights(sample_weight, len(x))
        classes = np.unique(y)
        if not self._is_warm_start():
            self.classes_ = classes
        elif not (is_known := np.isin(classes, self.classes_)).all():
            raise ArgumentError(
                f"A warm start cannot add classes, but y has {classes[~is_known].tolist()}, which "
                "classes_ lacks. Set warm_start=False."
            )
        if len(self.classes_) < 2:
            raise ArgumentError("A classifier needs two classes, but y has only one class.")
        targets = (y[:, None] == self.classes_).astype(np.float32)
        model = copy.copy(self)  # A warm start that fails must leave the fitted model unchanged.
        model._fit_rows(Rows(x, targets, weights), X)
        self.__dict__.update(vars(model))
        return self

    def decision_function(self, X: Any) -> Array:
        """Compute the score of each class.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples, classes) or (samples,)
            The scores. For two classes, that of the second less that of the first.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.

        Examples
        --------
        >>> model = TensorNetworkClassifier().fit([[0], [1], [2], [3]], list("aabb"))
        >>> (model.decision_function([[0], [3]]) > 0).tolist()
        [False, True]
        """
        scores = self._predict_outputs(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples, classes)
            The softmax of the scores. Under squared loss, the scores clipped and normalized.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.

        Examples
        --------
        >>> model = TensorNetworkClassifier().fit([[0], [1], [2], [3]], list("aabb"))
        >>> model.predict_proba([[0], [3]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        scores = self._predict_outputs(X).astype(float)
        if not self._has_squared_loss():
            probabilities, _ = compute_softmax(scores.T)
            return probabilities.T
        scores = np.logaddexp(0, SOFTPLUS_SHARPNESS * scores) + MIN_SOFTPLUS
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples,)
            The entry of `classes_` that has the highest score.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.

        Examples
        --------
        >>> model = TensorNetworkClassifier().fit([[0], [1], [2], [3]], list("aabb"))
        >>> model.predict([[0], [3]]).tolist()
        ['a', 'b']
        """
        class_indices = self._predict_outputs(X).argmax(axis=1)
        return self.classes_[class_indices]


class TensorNetworkRegressor(RegressorMixin, MultiOutputMixin, TensorNetworkModel):  # type: ignore[misc]
    """A tensor-network regressor for one or more targets, by default on squared loss.

    `TensorNetworkModel` describes the parameters and the fitted attributes.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    >>> y = np.sin(X.sum(axis=1))
    >>> TensorNetworkRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.999
    True
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the regressor. Ctrl-C during the sweeps gives a warning and a usable model.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows. The sweeps run in its array library, and on its device.
        y : array-like of shape (samples,) or (samples, targets)
            The targets of each row.
        sample_weight : array-like of shape (samples,), optional
            The weight of each row, which equals a repetition.

        Returns
        -------
        TensorNetworkRegressor
            This estimator.

        Raises
        ------
        ArgumentError
            If a parameter is invalid, the targets differ in scale by more than 2**1000, or a warm
            start changes their number.
        StructureError
            If `pattern` is disconnected, has a hyperedge, or does not match the columns of `X`.
        TooLargeError
            If a step on `pattern` is too costly, or `memory_limit` holds too few rows.
        DivergenceError
            If `learning_rate` is too large.

        Examples
        --------
        >>> X = np.random.default_rng(0).random((30, 2))
        >>> TensorNetworkRegressor(degree=3).fit(X, X**2).network_.shape
        (4, 4, 2)
        """
        x, y = self._read_training_data(X, y, y_numeric=True, multi_output=True)
        if self._is_warm_start() and y.shape[1:] != self._get_output_shape():
            raise ArgumentError(
                "A warm start cannot change the number of targets: y must have shape "
                f"{(len(y), *self._get_output_shape())}, not {y.shape}."
            )
        weights = read_sample_weights(sample_weight, len(x))
        y = y.astype(float)
        if not weights.all():
            y[weights == 0] = y[weights.argmax()]  # Rows without weight must not set the scale.
        exponents = select_target_exponents(y, weights, self._is_least_squares())
        model = copy.copy(self)  # A warm start that fails must leave the fitted model unchanged.
        if self._is_warm_start():
            model.network_ = scale_outputs(self.network_, -exponents)
        model._fit_rows(Rows(x, np.ldexp(y, -exponents), weights), X)
        model.network_ = scale_outputs(model.network_, exponents)
        if model.trend_ is not None:
            model.trend_ = model.trend_._replace(slopes=np.ldexp(model.trend_.slopes, exponents))
        self.__dict__.update(vars(model))
        return self

    def predict(self, X: Any) -> Array:
        """Predict the targets of each row.

        Parameters
        ----------
        X : array-like of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples,) or (samples, targets)
            The predictions, with as many axes as `y` had.

        Raises
        ------
        NotFittedError
            If the estimator has not been fitted.

        Examples
        --------
        >>> X = np.linspace(0, 10, 50)[:, None]
        >>> TensorNetworkRegressor().fit(X, 3 * X[:, 0]).predict([[2], [20]]).round().tolist()
        [6.0, 60.0]
        """
        outputs = self._predict_outputs(X)
        return outputs if self._get_output_shape() else outputs[:, 0]
