"""A real Chromium, for the pages."""

import os
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@asynccontextmanager
async def open_tab():
    """Fails the test on any error in the console, which includes whatever the page's policy blocks."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.fail("these tests need Chromium on PATH")
    async with async_playwright() as playwright:
        # Chromium does not start as root with its sandbox.
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )
        page, errors = await browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
        await browser.close()
    assert errors == []


async def drawn(tab):
    """Waits for every plot, and returns the words in them."""
    await tab.locator("details:has(.plot)").evaluate_all("(all) => all.forEach((each) => (each.open = true))")
    count = await tab.locator(".plot").count()
    assert count
    await expect(tab.locator(".plot:has(.cartesianlayer .trace)")).to_have_count(count, timeout=60_000)
    return await tab.locator(".plot text").all_text_contents()
