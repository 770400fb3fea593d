import pytest

from controller_runtime.config import proxy_for

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


@pytest.mark.parametrize(
    ("server", "no_proxy", "exempt"),
    [
        ("api.example.test", "", False),
        ("api.example.test", "a.test,*", True),
        ("api.example.test", "EXAMPLE.test", True),
        ("api.example.test", "*.example.test", True),
        ("api.example.test", "ample.test", False),
        ("api.example.test", "api.example.test:443", True),
        ("api.example.test:6443", "api.example.test:443", False),
        ("192.0.2.1", "192.0.2.1", True),
        ("192.0.2.1", ".svc, 192.0.2.0/24", True),
        ("192.0.2.200", "192.0.2.0/25,2001:db8::/32,nonsense/", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("localhost:6443", "", True),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy_exempts_names_and_address_ranges(monkeypatch, server, no_proxy, exempt):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{server}") == (None if exempt else "http://proxy.test:3128")
