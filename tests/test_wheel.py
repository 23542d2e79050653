"""What `pip install` gives, outside the checkout."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("cinebeat", "db", "dicom_io", "pipeline", "worker")


def test_the_wheel_holds_every_file_and_imports_alone(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "installed")
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (path.relative_to(ROOT) for name in PACKAGES for path in (ROOT / name).rglob("*"))
    assert packed == {
        str(f) for f in files if (ROOT / f).is_file() and "__pycache__" not in f.parts
    }
    assert "cinebeat/py.typed" in packed

    # -I -S reads no .pth file and no PYTHONPATH, so the checkout cannot stand in for a lost file.
    paths = [str(tmp_path / "installed"), sysconfig.get_path("purelib")]
    code = f"""
import sys
sys.path += {paths}
import cinebeat, worker.cli.main
from pipeline.networks.model_folder import ModelFolder
ModelFolder().verify()
print(cinebeat.__file__)
"""
    found = subprocess.check_output([sys.executable, "-I", "-S", "-c", code], text=True)
    assert Path(found.strip()) == tmp_path / "installed" / "cinebeat" / "__init__.py"


def test_the_container_image_is_built_from_every_package():
    kept = (ROOT / "deploy" / "Dockerfile.dockerignore").read_text().split()
    assert {f"!{name}" for name in PACKAGES} <= set(kept)
