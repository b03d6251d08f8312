"""Clicks on the browser example in headless Chromium, with threads and without: browser.py FOLDER SCREENSHOT"""

import gzip
import math
import mimetypes
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

MAX_BYTES = 1_000_000


def serve(folder, isolated, sent):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = folder / (self.path.lstrip("/") or "index.html")
            body = gzip.compress(file.read_bytes())
            sent[file.name] = len(body)
            self.send_response(200)
            self.send_header("Content-Type", mimetypes.guess_type(file)[0])
            self.send_header("Content-Encoding", "gzip")
            if isolated:
                self.send_header("Cross-Origin-Opener-Policy", "same-origin")
                self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def await_status(browser, condition):
    def check(_):
        text = browser.find_element(By.ID, "status").text
        return text if condition(text) else None

    try:
        return WebDriverWait(browser, 60, poll_frequency=0.02).until(check)
    except Exception:
        print(browser.find_element(By.ID, "status").text, browser.get_log("browser"))
        raise


def loss_in(text):
    match = re.search(r"loss ([0-9.]+)", text)
    return float(match[1]) if match else math.nan


def click_ring(browser, kind, radius, count):
    browser.find_element(By.CSS_SELECTOR, f"[name=kind][value='{kind}']").click()
    canvas = browser.find_element(By.TAG_NAME, "canvas")
    for i in range(count):
        x, y = radius * math.cos(2 * math.pi * i / count), radius * math.sin(2 * math.pi * i / count)
        webdriver.ActionChains(browser, duration=0).move_to_element_with_offset(
            canvas, int(x), int(y)
        ).click().perform()


def is_blue_at(browser, x, y):
    script = "return [...document.querySelector('canvas').getContext('2d').getImageData(...arguments, 1, 1).data]"
    red, _, blue, _ = browser.execute_script(script, x, y)
    return blue > red


def try_page(browser, folder, isolated):
    sent = {}
    server = serve(folder, isolated, sent)
    browser.get(f"http://127.0.0.1:{server.server_port}/")
    ready = await_status(browser, lambda text: text.startswith("Ready"))
    assert ("with threads" in ready) == isolated, ready

    # A blue point among the orange ones is wrong at first, whatever the network has learned by then.
    click_ring(browser, 1, 190, 12)
    await_status(browser, lambda text: loss_in(text) < 0.01)
    click_ring(browser, 0, 70, 1)
    high = loss_in(await_status(browser, lambda text: loss_in(text) > 0.05))
    click_ring(browser, 0, 70, 6)
    low = loss_in(await_status(browser, lambda text: loss_in(text) < 0.002))
    assert is_blue_at(browser, 512, 512) and not is_blue_at(browser, 20, 20)
    assert sum(sent.values()) <= MAX_BYTES, sent
    print(f"{ready} It loads {sum(sent.values())} bytes compressed, and the loss falls from {high} to {low}.")
    server.shutdown()


def main():
    options = webdriver.ChromeOptions()
    for argument in ("--headless=new", "--no-sandbox", "--window-size=700,900", "--disable-background-networking"):
        options.add_argument(argument)
    with webdriver.Chrome(options=options, service=Service("/usr/bin/chromedriver")) as browser:
        for isolated in (True, False):
            try_page(browser, Path(sys.argv[1]), isolated)
        browser.save_screenshot(sys.argv[2])
        browser.find_element(By.TAG_NAME, "button").click()
        await_status(browser, lambda text: text.startswith("Ready"))


main()
