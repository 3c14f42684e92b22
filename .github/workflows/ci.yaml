name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install promtool
        run: sudo apt-get update && sudo apt-get install --yes prometheus
      # Upstream's vectors are not in this repository. The variable names a .tar.gz of their *.json.gz files.
      - name: Fetch upstream's recommender vectors
        env:
          URL: ${{ vars.PODFIT_VECTORS_URL }}
        run: |
          if [ -z "$URL" ]; then
            message="The full comparison with upstream's recommender did not run. Set the repository variable PODFIT_VECTORS_URL."
            echo "::warning title=Upstream's vectors were skipped::$message"
            echo "$message" >> "$GITHUB_STEP_SUMMARY"
            exit
          fi
          mkdir "$RUNNER_TEMP/vectors"
          curl --fail --silent --show-error --location "$URL" | tar -xz -C "$RUNNER_TEMP/vectors"
          echo "PODFIT_VECTORS=$RUNNER_TEMP/vectors" >> "$GITHUB_ENV"
      - run: make test TESTS=--ignore=tests/integration/demo

  newest-python:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make unit demo-test

  image-and-chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - run: make image chart
      - name: Build the image of real programs
        run: |
          sudo apt-get update && sudo apt-get install --yes buildah debian-archive-keyring mmdebstrap
          sudo .ci/build-programs-image "$RUNNER_TEMP/programs.tar"
      - uses: helm/kind-action@v1
        with:
          cluster_name: podfit
          version: v0.30.0
          node_image: kindest/node:v1.34.0
      - name: Install the chart and resize real pods
        run: |
          kind load docker-image --name podfit localhost/podfit:0.1.0
          kind load image-archive --name podfit "$RUNNER_TEMP/programs.tar"
          kind get kubeconfig --name podfit > "$RUNNER_TEMP/kubeconfig"
          PODFIT_E2E_KUBECONFIG="$RUNNER_TEMP/kubeconfig" make e2e
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: dist/podfit-*.tgz
