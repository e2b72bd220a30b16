# SPDX-License-Identifier: GPL-2.0
name: RDMA tests
on: [push, pull_request]

jobs:
  rdma:
    runs-on: ubuntu-latest
    env:
      BUNDLE_URL: ${{ vars.RDMA_VM_BUNDLE_URL }}
      RDMA_VM_LOGS: rdma-vm-logs
    steps:
      - uses: actions/checkout@v4
      - name: Unpack rdma-vm
        run: |
          curl -fsSL -o "$RUNNER_TEMP/bundle.tar.xz" "$BUNDLE_URL"
          mkdir "$RUNNER_TEMP/rdma-vm"
          tar -xf "$RUNNER_TEMP/bundle.tar.xz" -C "$RUNNER_TEMP/rdma-vm" --strip-components=1
          echo "$RUNNER_TEMP/rdma-vm/bin" >>"$GITHUB_PATH"
      - name: Test in a guest
        run: |
          rdma-vm --share . --timeout 1800 -- make check
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: rdma-vm-logs
          path: rdma-vm-logs
