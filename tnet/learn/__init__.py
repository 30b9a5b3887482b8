"""Supervised learning by sweeps: estimators for scikit-learn, and the function beneath them."""

from tnet.learn.estimators import TensorNetworkClassifier, TensorNetworkRegressor
from tnet.learn.features import Features
from tnet.learn.networks import predict, train
from tnet.learn.training import History, Trained

__all__ = [
    "Features",
    "History",
    "TensorNetworkClassifier",
    "TensorNetworkRegressor",
    "Trained",
    "predict",
    "train",
]
