name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
      - run: rustup default 1.95
      - run: packaging/archive dist
      - run: packaging/wheel dist
      - run: packaging/npm dist
      - name: Run what each package holds
        run: |
          tar -xzf dist/*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          test "$("$RUNNER_TEMP/bin/longhaul" --version)" = "longhaul ${GITHUB_REF_NAME#v}"
          "$RUNNER_TEMP/bin/longhaul" demo --once
          uvx --from dist/*.whl longhaul demo --once
          npm install --global --offline --prefix "$RUNNER_TEMP/npm" ./dist/*.tgz
          "$RUNNER_TEMP/npm/bin/longhaul" demo --once
      - name: Keep one runner's copy of the npm package that all of them make
        if: matrix.runner != 'ubuntu-24.04'
        run: rm "dist/longhaul-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  github:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  pypi:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: astral-sh/setup-uv@v6
      - run: uv publish --trusted-publishing always dist/*.whl

  npm:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - name: Publish the platforms' packages, then the one that needs them
        run: |
          version=${GITHUB_REF_NAME#v}
          if [[ $version == *-* ]]; then tag=next; else tag=latest; fi
          for package in ./dist/longhaul-{darwin,linux}-*.tgz "./dist/longhaul-$version.tgz"; do
            name=$(basename "$package" "-$version.tgz")
            # A second run goes on where the first one failed.
            npm view "$name@$version" version >/dev/null 2>&1 || npm publish --tag "$tag" "$package"
          done
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
