"""Reads NIST's Statistical Reference Datasets for linear least squares."""

import re
from typing import NamedTuple

import numpy as np


class Dataset(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    degree: int
    intercept: bool
    coef: list[str]
    stderr: list[str]
    sigma: str


def read_nist(path):
    lines = path.read_text().splitlines()
    certified = "\n".join(lines[30:60])
    names, coef, stderr = zip(*re.findall(r"^ +B(\d+) +(\S+) +(\S+)", certified, re.M), strict=True)
    sigma = re.search(r"Standard Deviation +(\S+) *$", certified, re.M)[1]
    data = np.loadtxt(lines[60:])
    degree = int(names[-1]) if data.shape[1] == 2 else 1
    return Dataset(data[:, 1:], data[:, 0], degree, names[0] == "0", coef, stderr, sigma)
