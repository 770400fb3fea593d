import pytest

from aiperf_operator.model.endpoint import endpoint_names

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


@pytest.mark.parametrize(
    ("urls", "names"),
    [
        (["svc", "http://svc.team:80/v1", "http://svc.team.svc.cluster.local/v1/chat"], ["svc.team:80"]),
        (["http://svc", "https://svc", "http://svc.other"], ["svc.other:80", "svc.team:443", "svc.team:80"]),
        (["http://gateway/a/v1", "http://gateway/b/"], ["gateway.team:80/a", "gateway.team:80/b"]),
        (["https://user:secret@Example.com", "http://[fd00::1]:81"], ["[fd00::1]:81", "example.com:443"]),
        (["http://localhost:8000", "http://[::1]", "http://${HOST}:${PORT}", "{{ url }}"], []),
    ],
)
def test_a_jobs_endpoints_are_spelled_one_way(urls, names):
    assert endpoint_names(urls, "team") == names
