from pathlib import Path

import pytest

import satreduce as sr

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def weather():
    return sr.read_table(EXAMPLES / "weather.csv")


@pytest.fixture
def weather_file():
    return str(EXAMPLES / "weather.csv")


@pytest.fixture
def table_files():
    return sorted(map(str, (EXAMPLES / "study" / "tables").glob("*.csv")))
