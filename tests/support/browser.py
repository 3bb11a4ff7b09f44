"""Debian's chromium, without a screen or a network."""

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

# Its sandbox does not start for root, nor in most containers.
OPTIONS = ("--headless=new --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars "
           "--disable-background-networking --disable-component-update --no-proxy-server").split()
NO_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND"


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        for option in *OPTIONS, NO_HOSTS:
            options.add_argument(option)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(service=Service("/usr/bin/chromedriver"), options=options)
        self.resize(1280, 900)

    def resize(self, width, height, scale=1):
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": scale, "mobile": False})

    def prefer(self, scheme):
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def settle(self):
        """Waits until what has been asked for is painted, and checks that no script failed."""
        self.execute_async_script("requestAnimationFrame(() => requestAnimationFrame("
                                  "() => setTimeout(arguments[0])))")
        assert self.get_log("browser") == []

    def open(self, path):
        """Returns the seconds until all its charts were painted."""
        self.get(path.as_uri())
        self.settle()
        assert self.execute_script("return performance.getEntriesByName('drawn').length") == 1
        return self.execute_script("return performance.now()") / 1e3

    def busy_seconds(self):
        """The processor time that the page's process has taken so far."""
        self.execute_cdp_cmd("Performance.enable", {})
        return next(metric["value"] for metric in self.execute_cdp_cmd(
            "Performance.getMetrics", {})["metrics"] if metric["name"] == "ProcessTime")

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)",
            selector)
