# shellcheck shell=bash
# The Debian 12 packages with which the --html page is tested in a browser. test.sh sources this file.

# shellcheck disable=SC2034
BROWSER_PACKAGES=(chromium chromium-driver python3-selenium fonts-dejavu-core)
