"""Normalizing flows whose layers can change dimension, built on FlowJAX."""

from foliax.flows._coupling import MixtureCoupling
from foliax.flows._files import load
from foliax.flows._fit import fit
from foliax.flows._flow import Flow
from foliax.flows._images import Dequantise, Squeeze
from foliax.flows._layer import Layer, stack
from foliax.flows._multiscale import multiscale_flow
from foliax.flows._networks import MLP, ResidualConv
from foliax.flows._quantiles import Quantiles
from foliax.flows._rectangular import Plane, Split, Tall, TallComplement, Wide
from foliax.flows._square import ActNorm, Dense, Logit, Standardise
from foliax.flows._train import Progress

__all__ = [
    "MLP",
    "ActNorm",
    "Dense",
    "Dequantise",
    "Flow",
    "Layer",
    "Logit",
    "MixtureCoupling",
    "Plane",
    "Progress",
    "Quantiles",
    "ResidualConv",
    "Split",
    "Squeeze",
    "Standardise",
    "Tall",
    "TallComplement",
    "Wide",
    "fit",
    "load",
    "multiscale_flow",
    "stack",
]
