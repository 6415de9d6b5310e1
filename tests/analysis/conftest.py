import numpy as np
import pytest
from analysis.models import GROUP_DATA, GROUPS, LINE, LINE_DATA, sample


@pytest.fixture(scope="session")
def line():
    return sample(LINE, LINE_DATA)


@pytest.fixture(scope="session")
def groups():
    return sample(GROUPS, {**GROUP_DATA, "address": np.arange(20)}, sampler="gibbs")
