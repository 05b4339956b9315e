"""Validates the compose file, and runs its services as plain processes on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from app.last_resort import AFTER_THE_DRAIN_S
from app.settings import Settings
from tests.app.server import eventually, free_port, running, started
from tests.app.services import program
from tests.project.installed import ROOT, verdict_from
from tests.project.test_docker import DOCKERFILE, instructions


def services_in(folder):
    """As Compose understands them, away from any `.env` of the developer's."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    command = [program("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=folder))["services"]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return services_in(tmp_path_factory.mktemp("compose"))


def test_settings_in_dot_env_reach_server_and_workers(tmp_path):
    settings = {
        "SHAPEWRIGHT_STORE_URL": "s3://models/team",
        "SHAPEWRIGHT_BROKER_URL": "redis://redis.example:6379/3",
        "SHAPEWRIGHT_DRAIN_S": "100",
    }
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    services = services_in(tmp_path)
    for name in ("api", "worker"):
        assert settings.items() <= services[name]["environment"].items()


def test_services_fit_the_image(services):
    api, worker, redis = services["api"], services["worker"], services["redis"]
    [port] = api["ports"]
    assert (port["host_ip"], [str(port["target"])]) == ("127.0.0.1", instructions("EXPOSE"))
    assert api["hostname"] == "api", "the server answers to that name"
    assert "ports" not in redis
    assert {"ports", "container_name"}.isdisjoint(worker), "these would keep workers from being scaled"

    [volume] = api["volumes"]
    assert worker["volumes"] == [volume]
    assert volume["target"] == api["environment"]["SHAPEWRIGHT_STORE_URL"]
    assert volume["target"] in re.search("install -d -o shapewright (.*)", DOCKERFILE)[1].split()
    for service in (api, worker):
        longest_stop_s = Settings.model_fields["drain_s"].default + AFTER_THE_DRAIN_S
        assert int(service["stop_grace_period"].removesuffix("s")) > longest_stop_s


def test_services_run_a_job_and_pass_their_health_checks(services, tmp_path):
    program("redis-server")
    port, redis_port = free_port(), free_port()
    image_env = dict(setting.split("=") for setting in instructions("ENV") if not setting.startswith("PATH="))

    def moved_here(name):
        service = services[name] | {"environment": image_env | services[name].get("environment", {})}
        text = json.dumps(service).replace("0.0.0.0", "127.0.0.1").replace("//redis:", "//127.0.0.1:")
        text = re.sub("8000|6379", lambda found: str(port if found[0] == "8000" else redis_port), text)
        service = json.loads(text.replace("/store", f"{tmp_path}/store").replace("/data", f"{tmp_path}/{name}"))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return service | {"options": {"cwd": tmp_path, "env": os.environ | service["environment"] | {"PATH": path}}}

    def is_healthy(service):
        kind, *command = service["healthcheck"]["test"]
        return not subprocess.run(
            command, shell=kind == "CMD-SHELL", capture_output=True, **service["options"]
        ).returncode

    api, worker, redis = map(moved_here, ("api", "worker", "redis"))
    assert not any(map(is_healthy, (api, worker, redis)))
    with ExitStack() as stack:
        for service in (redis, worker):
            stack.enter_context(started(service["command"], **service["options"]))
            eventually(lambda service=service: is_healthy(service))
        server = stack.enter_context(running(api["command"], port, **api["options"]))
        assert is_healthy(api)
        assert verdict_from(server) == "identical"
        assert not server.job_processes()
    assert list(tmp_path.glob("store/jobs/*"))
