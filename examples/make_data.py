"""Write the synthetic data of the example scripts: `python examples/make_data.py`."""

from pathlib import Path

import numpy as np
import pandas
from scipy.io import savemat

DATA_DIRECTORY = Path(__file__).parent / "data"
rng = np.random.default_rng(7)


def generate_patients(row_count):
    """Each test is a noisy indicator of the diagnosis, and the more expensive tests are less noisy."""
    diagnosis = rng.choice(["healthy", "virus", "bacteria"], row_count)
    is_ill, is_bacterial = diagnosis != "healthy", diagnosis == "bacteria"

    def simulate_test(truth, error_rate, outcomes=("no", "yes")):
        return np.array(outcomes)[(truth ^ (rng.random(row_count) < error_rate)).astype(int)]

    tests = {
        "temperature": (36.8 + 1.3 * is_ill + 0.7 * is_bacterial + rng.normal(0, 0.45, row_count)).round(1),
        "cough": simulate_test(is_ill, 0.25),
        "fatigue": simulate_test(is_ill, 0.3),
        "throat": simulate_test(is_bacterial, 0.25, ("clear", "coated")),
        "white_cells": (6.5 + 5 * is_bacterial + rng.normal(0, 1.8, row_count)).round(1),
        "crp": simulate_test(is_bacterial, 0.1, ("normal", "high")),
        "antigen": simulate_test(diagnosis == "virus", 0.12, ("negative", "positive")),
        "x_ray": simulate_test(is_ill, 0.1, ("clear", "shadow")),
        "culture": simulate_test(is_bacterial, 0.02, ("negative", "positive")),
        "pcr": simulate_test(diagnosis == "virus", 0.02, ("negative", "positive")),
    }
    return pandas.DataFrame(tests | {"diagnosis": diagnosis})


DATA_DIRECTORY.mkdir(exist_ok=True)
clinic = generate_patients(128)
clinic[:120].to_csv(DATA_DIRECTORY / "clinic.csv", index=False)
clinic[120:].drop(columns="diagnosis").to_csv(DATA_DIRECTORY / "new_patients.csv", index=False)
costs = pandas.DataFrame({"test": clinic.columns[:-1], "cost": [1, 1, 1, 3, 12, 15, 20, 60, 45, 90]})
costs.to_csv(DATA_DIRECTORY / "test_costs.csv", index=False)

points = rng.random((120, 14))
rings = np.hypot(points[:, 2] - 0.5, points[:, 7] - 0.5) > 0.38
savemat(DATA_DIRECTORY / "rings.mat", {"X": points.round(3), "Y": rings[:, None] + 1})
labels = rng.integers(0, 3, 120)
blobs = rng.normal(0, 1, (120, 16)) + rng.normal(0, 0.9, (3, 16))[labels]
pandas.DataFrame(blobs.round(2)).add_prefix("x").assign(blob=labels).to_csv(DATA_DIRECTORY / "blobs.csv", index=False)


def generate_screening(row_count):
    """Three of twelve columns predict the outcome, of which 8% are recorded wrongly."""
    rng = np.random.default_rng(11)
    table = pandas.DataFrame(
        {
            "patient": [f"P{number:04}" for number in rng.permutation(row_count)],
            "age": rng.integers(25, 85, row_count),
            "sex": rng.choice(["female", "male"], row_count),
            "smoker": rng.choice(["never", "former", "current"], row_count),
            "site": rng.choice(["north", "east", "south", "west"], row_count),
            "bmi": rng.normal(27, 4, row_count).round(1),
            "pulse": rng.normal(72, 10, row_count).round().astype(int),
            "pressure": rng.normal(130, 15, row_count).round().astype(int),
            "glucose": rng.normal(5.8, 1, row_count).round(1),
            "sodium": rng.normal(140, 3, row_count).round(1),
            "albumin": rng.normal(42, 4, row_count).round(1),
            "ferritin": rng.lognormal(4.5, 0.6, row_count).round(1),
        }
    )
    is_at_risk = (table.glucose > 6.5) | ((table.age > 55) & (table.smoker != "never"))
    return table.assign(outcome=np.where(is_at_risk ^ (rng.random(row_count) < 0.08), "refer", "discharge"))


generate_screening(500).to_csv(DATA_DIRECTORY / "screening.csv", index=False)
