name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  # What is published is the very files that were tested.
  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    env:
      RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Check the files, and that the tag is their version
        working-directory: dist
        run: |
          sha256sum --check --strict SHA256SUMS
          chmod +x bosn-linux-x64
          test "v$(./bosn-linux-x64 --version)" = "$GITHUB_REF_NAME"
      - name: Give the install script its address
        run: |
          sed "s|^published_at=''|published_at='$RELEASE_URL'|" install.sh >dist/install.sh
      - name: Publish
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
