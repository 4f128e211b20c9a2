import subprocess
from importlib.resources import files

import pytest

from support.programs import BIN, need

pytestmark = pytest.mark.live


@pytest.mark.parametrize("name", ["fedids-coordinator.service", "fedids-site.service"])
def test_systemd_accepts_the_unit_and_rates_it_safe(name, tmp_path):
    shipped = files("fedids.deploy").joinpath("systemd", name).read_text()
    (tmp_path / name).write_text(shipped.replace("/opt/fedids/bin", str(BIN)))
    for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=20"]):
        subprocess.run([need("systemd-analyze"), *check, tmp_path / name], check=True)
