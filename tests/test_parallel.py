import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import jaxdist
from jaxdist.parallel import _get_single_node_address
from tests.helpers import COMMAND, read_masks

CONFIG = """
steps = 300
batch = 8
log_every = 1
checkpoint_every = 50
model = {kind = "default", history = 4, widths = [8, 8], depths = [0, 2]}
crops = {size = 16, synthetic_scenes = 1, sprites = 4}
"""


def build_environment(devices, **variables):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)} | variables


@pytest.fixture
def launch_processes():
    """Starts a command as two processes on loopback."""
    started = []

    def start_processes(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            port = probe_socket.getsockname()[1]
        variables = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{port}", "JAX_NUM_PROCESSES": "2"}
        started.extend(
            subprocess.Popen(
                [*COMMAND, *arguments, "--distributed"],
                env=build_environment(1, **variables, JAX_PROCESS_ID=index),
                stdout=subprocess.PIPE,
                text=True,
            )
            for index in "01"
        )
        return started[-2:], port

    yield start_processes
    for process in started:
        process.kill()
        process.communicate()


def wait_for_outputs(processes):
    outputs = [process.communicate(timeout=400)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    return outputs


def read_losses(model):
    lines = Path(f"{model}.training/metrics.jsonl").read_text().splitlines()
    return [json.loads(line).get("loss") for line in lines]


@pytest.mark.slow
def test_on_four_devices():
    tests = Path(__file__).with_name("on_four_devices.py")
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", tests], env=build_environment(4), check=True
    )


@pytest.mark.slow
def test_distributed_training_matches_one_process_and_resumes_after_a_kill(
    tmp_path, launch_processes
):
    (config := tmp_path / "tiny.toml").write_text(CONFIG)
    single, distributed, killed = (tmp_path / name for name in ("one", "two", "killed"))
    jaxdist.train(config, output=single)
    wait_for_outputs(launch_processes("train", config, "-o", distributed)[0])
    np.testing.assert_allclose(read_losses(distributed)[:50], read_losses(single)[:50], rtol=1e-3)

    (first, second), port = launch_processes("train", config, "-o", killed)
    while not any(path.name.isdigit() for path in tmp_path.glob("killed.training/checkpoints/*")):
        assert first.poll() is None
        time.sleep(0.005)
    sockets = psutil.Process(first.pid).net_connections()
    second.kill()
    listening = {s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port}
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    first.kill()  # As a launcher would. Otherwise it exits after JAX's heartbeat timeout.
    first.wait()
    assert not killed.exists()
    # A restart from step 0 would drop this line.
    log = tmp_path / "killed.training/metrics.jsonl"
    log.write_text('{"step": 1}\n' + log.read_text())
    wait_for_outputs(launch_processes("train", config, "-o", killed)[0])
    assert killed.read_bytes() == distributed.read_bytes()
    assert read_losses(killed) == [None, *read_losses(distributed)]


@pytest.mark.slow
def test_files_are_divided_among_the_processes(tmp_path, scene, launch_processes):
    for name in "abc":
        (tmp_path / name).symlink_to(scene)
    inputs = [tmp_path / name for name in "abc"]
    outputs = wait_for_outputs(
        launch_processes("segment", *inputs, "-o", tmp_path / "out", "--causal")[0]
    )
    assert [output.count("40 frames") for output in outputs] == [2, 1]
    assert [len(read_masks(tmp_path / "out" / name)) for name in "abc"] == [40] * 3


@pytest.mark.parametrize(("nodes", "address"), [("1", "127.0.0.1:65530"), ("2", None)])
def test_a_slurm_job_of_one_node_stays_on_loopback(monkeypatch, nodes, address):
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", nodes)
    monkeypatch.setenv("SLURM_JOB_ID", "4101")
    assert _get_single_node_address() == address
