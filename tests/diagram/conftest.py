import pytest
from matplotlib import pyplot as plt


@pytest.fixture(autouse=True)
def figure_cleanup():
    yield
    plt.close("all")
