"""Writes the data of the three state-space examples."""

import json
from pathlib import Path

import numpy as np

TRUTH = {
    "one-parameter": {"theta": 0.5},
    "volatility": {"gamma": -0.03, "delta": 0.96, "nu": 0.2},
    "elasticity": {"alpha": 0.02, "beta": 0.3, "gamma": 1.0, "sigma.x": 0.4, "sigma.y": 0.001},
}


def one_parameter(rng: np.random.Generator, theta: float) -> dict:
    return {"y": rng.normal(0, np.exp(rng.normal(theta, 1, 500) / 2))}


def volatility(rng: np.random.Generator, gamma: float, delta: float, nu: float) -> dict:
    x = [rng.normal(gamma / (1 - delta), nu / np.sqrt(1 - delta**2))]
    for _ in range(799):
        x.append(rng.normal(gamma + delta * x[-1], nu))
    return {"y": rng.normal(0, np.exp(np.array(x) / 2))}


def elasticity(rng: np.random.Generator, *parameters: float) -> dict:
    alpha, beta, gamma, sigma_x, sigma_y = parameters
    dt, x = 1 / 252, [0.08]
    for _ in range(999):
        mean = x[-1] + (alpha - beta * x[-1]) * dt
        x.append(rng.normal(mean, sigma_x * x[-1] ** gamma * np.sqrt(dt)))
    return {"dt": dt, "x0": 0.08, "y": rng.normal(x, sigma_y)}


if __name__ == "__main__":
    for name, simulate in zip(TRUTH, (one_parameter, volatility, elasticity), strict=True):
        data = simulate(np.random.default_rng(1), *TRUTH[name].values())
        rounded = {key: np.round(value, 6).tolist() for key, value in data.items()}
        Path(__file__).with_name(f"{name}.json").write_text(json.dumps(rounded) + "\n")
