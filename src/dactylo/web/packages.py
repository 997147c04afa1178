"""Fetches the npm packages that an exported site runs on."""

import base64
import hashlib
import re
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dactylo.errors import DactyloError


@dataclass(frozen=True)
class Package:
    """A pinned package. The project's `package.json` has the same one, for its types."""

    name: str
    version: str
    licence: str
    sha512: str
    files: dict[str, str]
    """Where each file goes in `vendor`, and where it is in the package. None is named `.mjs`,
    because many hosts send that with a type that no browser runs."""

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


ONNX_RUNTIME = Package(
    "onnxruntime-web",
    "1.31.1",
    "Copyright Microsoft Corporation. MIT License.",
    "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw==",
    {
        "onnxruntime.js": "dist/ort.wasm.bundle.min.mjs",
        "onnxruntime.wasm": "dist/ort-wasm-simd-threaded.wasm",
    },
)
MEDIAPIPE = Package(
    "@mediapipe/tasks-vision",
    "0.10.32",  # as for Python: later releases send usage metrics
    "Copyright The MediaPipe Authors, as is hand_landmarker.task. Apache License, Version 2.0.",
    "3tiAZnmKloYnRXYoO3dKltTUGnqeCwzC4lV03uY0vCsE+aveJTyEVQyZHOlQGQNsjK+gRHzkf9q08C99Qm2K0Q==",
    {
        "mediapipe.js": "vision_bundle.mjs",
        "mediapipe-wasm.js": "wasm/vision_wasm_internal.js",
        "mediapipe.wasm": "wasm/vision_wasm_internal.wasm",
    },
)
TOKENIZERS = Package(
    "@huggingface/tokenizers",
    "0.2.0",
    "Copyright Hugging Face. Apache License, Version 2.0.",
    "LidMHe1FpcSYH4vcSjXooda34pC0M8m1gmDOv7SQi6Iv+ib1zX7J3sHBCC9/3FPCkn2k1b55FneVqMRxrr99pg==",
    {"tokenizers.js": "dist/tokenizers.min.mjs"},
)


def find_npm() -> str:
    """Return npm's path. Its name alone would not do on Windows, where it is npm.cmd."""
    if not (npm := shutil.which("npm")):
        raise DactyloError(
            "A site's JavaScript packages are fetched with npm, and npm is not on the PATH. "
            "Install Node.js, which includes it."
        )
    return npm


def fetch(packages: Sequence[Package]) -> dict[str, bytes]:
    """Return the packages' files, by their paths in a site. Nothing is installed or run."""
    files = {}
    with TemporaryDirectory() as folder:
        _pack(packages, folder)
        tarballs = {_sha512(path): path for path in Path(folder).glob("*.tgz")}
        for package in packages:
            if package.sha512 not in tarballs:
                raise DactyloError(
                    f"The {package} that npm found has the wrong checksum. Give npm a registry "
                    "with its makers' own package."
                )
            with tarfile.open(tarballs[package.sha512]) as archive:
                for name, member in package.files.items():
                    content = archive.extractfile(f"package/{member}")
                    assert content is not None
                    files[f"vendor/{name}"] = content.read()
    return files


def _pack(packages: Sequence[Package], folder: str) -> None:
    """Download tarballs through npm, which knows the user's registry and proxy, and caches them."""
    command = [find_npm(), "pack", *map(str, packages), "--prefer-offline", "--ignore-scripts"]
    command += ["--loglevel=error", "--fetch-retries=0", "--no-update-notifier", "--no-color"]
    result = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", check=False)
    if result.returncode:
        lines = (re.sub(r"^npm (error|ERR!) ?", "", line) for line in result.stderr.splitlines())
        causes = (line for line in lines if line and not re.match(r"(code|errno|syscall) ", line))
        raise DactyloError(
            f"npm cannot fetch the site's packages: {next(causes, 'it failed').rstrip('.')}. "
            "Check the connection, and npm's registry and proxy."
        )


def _sha512(path: Path) -> str:
    return base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
