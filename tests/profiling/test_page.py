from edge_runtime.cli import main


def test_the_page_opens_with_the_limit_and_fits_a_phone(browser, model_file, pictures, tmp_path):
    page = tmp_path / "profile.html"
    assert main(["profile", model_file, "--source", pictures, "--seconds", "0.1", "--html", str(page)]) == 0
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(page.as_uri())
    text = browser.execute_script("return document.body.innerText")
    assert " the rate to " in text.splitlines()[0]
    assert "running the cascades over every window" in text
    edges = "return [...document.querySelectorAll('table, svg')].map(part => part.getBoundingClientRect().right)"
    assert max(browser.execute_script(edges)) <= 375  # the margin
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
