"""A report in a real browser."""

import shutil
from contextlib import contextmanager

# Otherwise Chromium itself calls home, whatever the page does.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "There is no chromium on PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=OFFLINE) as browser:
        yield browser


@contextmanager
def firefox():
    """Playwright drives an ordinary Firefox through WebDriver BiDi, on a channel of this name."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("firefox-esr") or shutil.which("firefox")
    assert path, "There is no firefox on PATH. On Debian: apt-get install firefox-esr"
    with (
        sync_playwright() as playwright,
        playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=FIREFOX_OFFLINE
        ) as browser,
    ):
        yield browser
