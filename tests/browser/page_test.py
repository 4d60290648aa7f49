"""The --html page in Chromium: page_test.py RealJobs|SyntheticJobs.

MPIWHY_BUILD names the build folder. Without a browser the status is 77, or in CI a failure.
"""
import contextlib
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest

try:
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.common.by import By
    from selenium.webdriver.common.keys import Keys
except ImportError:
    webdriver = None

BUILD = pathlib.Path(os.environ.get("MPIWHY_BUILD", "build")).resolve()
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
SECONDS_TO_HANG = 90

# The ratio of the luminances of an element's text and of what is behind it, as WCAG defines it.
CONTRAST = """
const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((each) => each / 255)
    .map((each) => each <= 0.04045 ? each / 12.92 : ((each + 0.055) / 1.055) ** 2.4)
    .reduce((sum, each, index) => sum + each * [0.2126, 0.7152, 0.0722][index], 0.05);
let behind = arguments[0];
while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)")
  behind = behind.parentElement;
return luminance(getComputedStyle(arguments[0]).color) /
       luminance(getComputedStyle(behind).backgroundColor);
"""


class InBrowser(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = pathlib.Path(scratch.name)
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                     "disable-background-networking", "disable-component-update",
                     "disable-dev-shm-usage", f"user-data-dir={cls.folder / 'profile'}"]:
            options.add_argument("--" + flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        cls.browser = webdriver.Chrome(service=Service(DRIVER), options=options)
        cls.addClassCleanup(cls.browser.quit)

    def open(self, page, scheme="light", width=1200, scripts=True):
        command = self.browser.execute_cdp_cmd
        command("Emulation.setEmulatedMedia",
                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        command("Emulation.setDeviceMetricsOverride",
                {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
        command("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.browser.get(page.as_uri())

    def tearDown(self):
        # An error of the script shows here, and so does all that the page's policy has refused.
        self.assertEqual(self.browser.get_log("browser"), [])

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that are in sight."""
        return self.browser.execute_script(
            "return Array.from(document.querySelectorAll(arguments[0]))"
            ".filter((each) => each.checkVisibility()).map((each) => each.textContent)", selector)

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, selector):
        for _ in range(40):
            self.press(Keys.TAB)
            if self.browser.switch_to.active_element == self.find(selector):
                return
        self.fail(f"Tab never reaches {selector}")


class RealJobs(InBrowser):
    @contextlib.contextmanager
    def hung_job(self, program, mode):
        # Hung ranks spin, and would starve the browser if they had every processor.
        command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "mpirun.openmpi",
                   "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "4",
                   program, mode]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL,
                              env=dict(os.environ, TMPDIR=str(self.folder))) as job:
            try:
                # The samples end by themselves, so this does not block for ever.
                said = [dict(word.split(b"=") for word in job.stdout.readline().split())
                        for _ in range(4)]
                yield job.pid, int(said[0][b"odd"])
            finally:
                job.send_signal(signal.SIGTERM)

    def open_hung(self, program, mode):
        """Returns the rank that the sample has drawn as the odd one."""
        page = self.folder / f"{mode}.html"
        with self.hung_job(program, mode) as (launcher, odd):
            deadline = time.monotonic() + SECONDS_TO_HANG
            while True:
                run = subprocess.run([BUILD / "bin/mpiwhy", "-p", str(launcher), "--html", page],
                                     capture_output=True, timeout=SECONDS_TO_HANG)
                if b"Cause (proved)" in run.stdout:
                    break
                self.assertLess(time.monotonic(), deadline, run)
        self.terminal = run.stdout
        self.open(page)
        return odd

    def test_a_ring_is_drawn_as_a_cycle(self):
        self.open_hung(BUILD / "samples/messages.openmpi", "ring")
        self.assertEqual(self.texts("h1"), ["A closed cycle of waits in MPI_Recv holds ranks 0-3"])
        self.assertCountEqual(
            self.texts(".arrow.deadlock"),
            [f"Rank {rank}: waiting for Rank {(rank - 1) % 4}" for rank in range(4)])
        self.assertIn("MPI_Recv", self.texts(".tree .frame"))
        self.assertRegex(" | ".join(self.texts(".facts li")),
                         r"\| job \S.* \| written \d{4}-\d\d-\d\d .* \| mpiwhy \d+\.\d+")
        self.assertIn("libc.so.6", self.find("#allocators tbody").text)
        self.find("#map [data-rank='2']").click()
        self.assertRegex(self.find("#rank-story").text, r"^Rank 2 of 4 .* MPI_Recv from rank 1,")

    def test_threads_that_wait_for_locks_are_drawn(self):
        odd = self.open_hung(BUILD / "samples/locks.openmpi", "opposite-order")
        self.assertEqual(self.texts(".box.blamed .who"), [f"Rank {odd}"])
        self.assertEqual(len(self.texts(".arrow.deadlock")), 2)
        for lock in ["first", "second"]:
            self.assertIn(f"waiting for mutex {lock}", self.texts(".box text"))
        self.assertEqual(self.find("#map i.blamed").get_attribute("data-rank"), str(odd))

    def test_a_hostile_name_stays_text(self):
        # A program's name is also that of its main thread.
        name = b"<xmp>\x1b[2J\xc2\x9b\xe2\x80\xae\xff<!--<script>'\" onclick='x"
        folder = self.folder / "<" / "script><img src=x>"
        folder.mkdir(parents=True)
        program = shutil.copy(BUILD / "samples/collectives.openmpi", folder / os.fsdecode(name))
        self.open_hung(program, "skip")
        shown = r"<xmp>\x1b[2J\xc2\x9b\xe2\x80\xae\xff"
        self.assertIn(f"({shown})", self.terminal.decode("ascii"))
        self.assertIn(f"({shown})", self.find(".stack summary").text)
        self.assertEqual(self.texts(".facts li")[0], shown + "<!--<script>'\" onclick='x")
        self.assertEqual(self.browser.find_elements(By.CSS_SELECTOR, "xmp, img, [onclick]"), [])
        self.find("#stack-search").send_keys("<xmp>")
        self.assertEqual(set(self.texts("mark")), {"<xmp>"})


class SyntheticJobs(InBrowser):
    ODD = 4285  # odd_rank_of(10000)

    def page(self, shape, ranks=10000):
        page = self.folder / f"{shape}-{ranks}.html"
        if not page.exists():
            page.write_bytes(subprocess.check_output(
                [BUILD / "tests/mpiwhy-scale", shape, str(ranks), "html"], timeout=120))
        return page

    def test_the_odd_rank_of_ten_thousand_stands_out(self):
        self.open(self.page("straggler"))
        self.assertLess(self.page("straggler").stat().st_size, 1_500_000)
        self.assertEqual(self.texts("h1"), [f"The others are held up by work in rank {self.ODD}"])
        self.assertEqual(self.texts(".box.blamed .who"), [f"Rank {self.ODD}"])
        self.assertEqual(len(self.texts(".box")), 2)
        self.assertEqual(len(self.texts("#map i")), 10000)
        odd = self.find("#map .node:first-child i.blamed")
        self.assertEqual(odd.get_attribute("data-rank"), str(self.ODD))
        self.assertEqual(odd.get_attribute("textContent"), "R")
        self.assertEqual(self.texts(".legend li")[0], f"R 1 computing rank {self.ODD} to blame")

    def test_the_keyboard_reaches_everything(self):
        self.open(self.page("straggler"))
        self.tab_to(".tree summary")
        self.press(Keys.ENTER)
        self.assertEqual(self.texts(".tree .frame"), ["main at main.cpp:41 in synthetic"])
        self.press("/", "relax(")
        self.assertEqual(self.texts("mark"), ["relax("])
        self.assertNotIn("MPI_Allreduce", self.texts(".tree .frame"))
        self.press(*[Keys.BACKSPACE] * 6, "EPOLL")
        self.assertEqual(self.texts("mark"), ["epoll"])
        self.press(*[Keys.BACKSPACE] * 5)
        self.assertEqual(len(self.texts(".tree .frame")), 1)
        self.tab_to("#unfold")
        self.press(Keys.SPACE)
        self.assertIn("MPI_Allreduce", self.texts(".tree .frame"))

        self.tab_to("#map")
        self.press(Keys.ARROW_RIGHT)
        self.assertRegex(self.find("#rank-story").text, f"^Rank {self.ODD} of 10000 .* computes")
        self.press(Keys.ARROW_DOWN, Keys.ARROW_RIGHT)
        self.assertRegex(self.find("#rank-story").text, "^Rank 1 of .* on synthetic0000.*Allreduce")
        self.find("#rank-search").send_keys("9070")
        self.assertEqual(self.find("i.chosen").get_attribute("data-rank"), "9070")

    def test_no_box_of_the_graph_covers_another_or_spills_its_text(self):
        for shape in ["ring", "chain", "locks", "gather", "roots", "rows"]:
            self.open(self.page(shape, 1000))
            boxes = [each.rect for each in self.browser.find_elements(By.CSS_SELECTOR, ".box")]
            self.assertGreater(len(boxes), 1, shape)
            self.assertLess(max(each["width"] for each in boxes), 256, shape)
            for index, a in enumerate(boxes):
                for b in boxes[:index]:
                    self.assertTrue(abs(a["x"] - b["x"]) > a["width"] or
                                    abs(a["y"] - b["y"]) > a["height"], shape)

    def test_light_and_dark_are_both_legible(self):
        for scheme in ["light", "dark"]:
            self.open(self.page("gpus", 8), scheme)
            for selector in ["h1", ".lead", ".tag", ".fix h3", ".note", "nav a", ".owners.blamed",
                             "#map i.running", "#map i.collective", "thead th"]:
                ratio = self.browser.execute_script(CONTRAST, self.find(selector))
                self.assertGreater(max(ratio, 1 / ratio), 4.5, (scheme, selector))
            for is_dark in [scheme == "dark", scheme != "dark"]:
                ratio = self.browser.execute_script(CONTRAST, self.find("h1"))
                self.assertEqual(ratio > 1, is_dark)
                self.find("#theme").click()

    def test_a_narrow_window_needs_no_sideways_scrolling(self):
        for page in [self.page("gpus", 8), self.page("ring")]:
            self.open(page, width=360)
            self.assertLessEqual(
                self.browser.execute_script("return document.documentElement.scrollWidth"), 360)

    def test_a_narrow_window_shows_the_blamed_box_and_each_key_column(self):
        self.open(self.page("chain", 1000), width=360)
        box = self.find(".box.blamed").rect
        self.assertTrue(0 <= box["x"] <= 360 - box["width"], box)
        self.open(self.page("gpus", 8), width=360)
        self.browser.execute_script(
            "for (const each of document.querySelectorAll('.scrolls')) each.scrollLeft = 9999")
        for selector in [".contexts tbody th", ".providers td", ".providers td:last-child"]:
            cell = self.find(selector).rect
            self.assertTrue(0 <= cell["x"] <= 360 - cell["width"], (selector, cell))

    def test_a_name_from_the_verdict_is_found_in_both_trees(self):
        self.open(self.page("straggler", 8))
        self.find("#stack-search").send_keys("main()")
        self.assertEqual(set(self.texts("mark")), {"main"})
        self.assertRegex(self.find("#matches").text, r"^1 frame matches, and \d in the full tree")
        self.find("#stack-search").clear()
        self.find("#stack-search").send_keys("epoll_wait()")
        self.assertEqual(self.texts("#every-frame mark"), ["epoll_wait"])

    def test_an_undrawn_rank_is_told_from_none(self):
        self.open(self.page("ring", 20000))
        self.find("#rank-search").send_keys("19999")
        self.assertIn("is in the job, but is not drawn", self.find("#rank-story").text)
        self.find("#rank-search").send_keys("9")
        self.assertEqual(self.find("#rank-story").text, "The job has no rank 199999.")

    def test_the_verdict_is_copied(self):
        self.open(self.page("straggler", 8))
        self.find("#copy").click()
        self.find("#stack-search").send_keys(Keys.CONTROL, "v")
        self.assertEqual(self.texts("#copy"), ["Copied"])
        self.assertIn("held up by work in rank 3 [straggler]",
                      self.find("#stack-search").get_attribute("value"))

    def test_without_scripts_only_the_controls_are_missing(self):
        self.open(self.page("gpus", 8), scripts=False)
        self.assertEqual(self.texts("button, input"), [])
        self.assertEqual(self.texts("h1"), ["The others are held up by work in rank 3"])
        self.assertEqual(self.texts(".contexts tbody tr:nth-child(2) > *"),
                         ["1,5", "400.0 MiB", "4.0 GiB", "-", "-"])
        self.assertIn("malloc, free, calloc, realloc", self.texts("#allocators td"))
        self.assertIn("MPI_Allreduce", self.texts(".tree .frame"))
        self.assertEqual(len(self.texts("#map i")), 8)

    def test_the_page_refers_to_nothing_and_may_load_nothing(self):
        self.open(self.page("gpus", 8))
        self.assertEqual(self.texts("[src], [href]:not([href^='#'])"), [])
        refused = self.browser.execute_async_script(
            "document.onsecuritypolicyviolation = (event) => arguments[0](event.blockedURI);"
            "new Image().src = 'data:,'")
        self.assertEqual(refused, "data")
        self.browser.get_log("browser")


if __name__ == "__main__":
    if not (webdriver and CHROMIUM and DRIVER):
        print("This needs the packages in scripts/browser-packages.sh.")
        sys.exit(1 if os.environ.get("CI") else 77)
    unittest.main()
