import pytest

from edge_runtime.native import back_ends, kernels


@pytest.fixture(params=back_ends())
def native(request):
    """The detect module of each back end that this CPU can run."""
    return kernels("detect", request.param)
