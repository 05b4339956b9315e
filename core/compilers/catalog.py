"""The vendors' compilers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from core.compilers.process import CompilerMissingError, CompilerProcess
from core.compilers.setup import CompilerSetup


@dataclass(frozen=True)
class Compiler:
    name: str
    title: str
    chips: tuple[str, ...]
    """How the names of the chips that it compiles for begin."""
    module: str
    licence: str
    packages: tuple[str, ...]
    """For an environment of its own."""
    without_dependencies: tuple[str, ...] = ()
    needs: str = "Python 3.11 or later"
    """What installing it takes."""
    driver: str = ""
    """What it needs besides Python packages."""
    runs_models: bool = False

    @property
    def script(self) -> Path:
        return Path(__file__).with_name(self.name.replace("-", "_") + ".py")

    @property
    def how_to_get(self) -> str:
        return self.driver or f"Run `shapewright compilers install {self.name}`."

    def missing_because(self, error: CompilerMissingError) -> str:
        return f"{self.title} cannot be asked: {str(error).rstrip('.')}. {self.how_to_get}"


COMPILERS = (
    Compiler(
        "vela",
        "Arm Vela",
        chips=("ethos-u",),
        module="ethosu",
        licence="Arm's, under Apache-2.0",
        packages=("ethos-u-vela==5.2.0",),
    ),
    Compiler(
        "qnn",
        "Qualcomm HTP",
        chips=("hexagon-",),
        module="onnxruntime_qnn",
        licence="Qualcomm's own, in Qualcomm_LICENSE.pdf of the package onnxruntime-qnn, and MIT for the rest of it",
        packages=("onnxruntime-qnn==2.7.0", "onnxruntime==1.32.0", "onnx==1.24.0"),
        needs="Linux on x86-64",
    ),
    Compiler(
        "litert-gpu",
        "LiteRT GPU",
        chips=("litert-gpu",),
        module="ai_edge_litert",
        licence="Google's, under Apache-2.0",
        packages=(),
        driver="Install Vulkan (libvulkan1 on Debian) and your GPU's driver for it. Without a GPU, install "
        "conda-forge's mesa-lavapipe, and set VK_ICD_FILENAMES to the file in its share/vulkan/icd.d. "
        "Debian 12's own lavapipe is too old.",
        runs_models=True,
    ),
    Compiler(
        "rknn",
        "Rockchip rknn-toolkit2",
        chips=("rk",),
        module="rknn",
        licence="Rockchip's own, in the file LICENSE of its repository airockchip/rknn-toolkit2",
        packages=(
            *("numpy==1.26.4", "onnx==1.18.0", "onnxruntime==1.26.0", "protobuf==4.25.4", "torch==2.4.0"),
            *("opencv-python-headless==4.10.0.84", "scipy==1.17.1", "setuptools<80", "fast-histogram==0.14"),
            *("psutil==7.2.2", "ruamel.yaml==0.19.1", "tqdm==4.70.2"),
        ),
        # It asks for the OpenCV that needs a display's libraries.
        without_dependencies=("rknn-toolkit2==2.5.0",),
        needs="Linux, 6 GB of disk, and Python 3.11 or 3.12, which --python can name",
    ),
)


def compiler_for(chip: str) -> Compiler:
    return next(compiler for compiler in COMPILERS if chip.startswith(compiler.chips))


def connect(
    chip: str, setup: CompilerSetup | None = None, scratch: Path | None = None
) -> AbstractContextManager[CompilerProcess]:
    """Without `setup`, it is read from the environment."""
    return start(compiler_for(chip), setup or CompilerSetup(), scratch, chip)


@contextmanager
def start(compiler: Compiler, setup: CompilerSetup, scratch: Path | None, chip: str = "") -> Iterator[CompilerProcess]:
    """All that the compiler writes lies in one folder in `scratch`, which goes at the end."""
    python = setup.interpreter_for(compiler.name, compiler.module)
    with (
        TemporaryDirectory(dir=scratch, prefix=".compiler-") as folder,
        closing(CompilerProcess(python, compiler.script, chip, Path(folder), setup.compile_timeout_s)) as process,
    ):
        yield process
