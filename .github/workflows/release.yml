# A tag such as v0.2.0 gets a draft release, with the tarballs and the Debian package.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  packages:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates gh git
      - uses: actions/checkout@v4
      - run: scripts/package.sh packages
      - name: Check that the tag is the version, and write the checksums
        working-directory: packages
        run: |
          test -e "mpiwhy-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
          sha256sum mpiwhy* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes packages/*
        env:
          GH_TOKEN: ${{ github.token }}
