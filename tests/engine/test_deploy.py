"""The files that deploy Ray: the head is run, and the others are checked as far as can be."""

import os
import re
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
import yaml

from tests.engine.servers import BUCKET, PATIENT_START, process_with
from tests.engine.test_private_ray import is_running
from tests.support import ROOT, TURNNAT, read_csv, wait_until
from tools.check_rayjob import problems
from turnnat_ray.cli.parser import build_parser
from turnnat_ray.commands.jobs import stages_of
from turnnat_ray.io import storage

GUIDE = (ROOT / "docs/guides/cluster.md").read_text()
DOCKERFILE = (ROOT / "Dockerfile").read_text()
RAYJOB = yaml.safe_load((ROOT / "deploy/rayjob.yaml").read_text())
START_RAY = ROOT / "deploy/start_ray.py"


def listening_hosts(processes):
    hosts = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("tcp")
            hosts += [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN]
    return [ip_address(host.removeprefix("::ffff:")) for host in hosts]


def home_of(process):
    return Path(process.environ()["HOME"])


@pytest.mark.ray
def test_the_guides_head_is_private_and_leaves_nothing(tmp_path):
    (recipe,) = re.findall(r"run by tests/engine/test_deploy.py -->\n```sh\n([^`]*)", GUIDE)
    *lines, ending = recipe.splitlines()
    (home := tmp_path / "home").mkdir()
    for name in ("deploy", "jobs", "turnnat_ray"):
        (tmp_path / name).symlink_to(ROOT / name)
    # The shell says what it knows, and waits before the recipe's last line.
    pause = 'echo "up: $RAY_HEAD_PID $RAY_API_SERVER_ADDRESS $RAY_TMPDIR"; read -r _ || true'
    start = f"turnnat() {{ {shlex.join(TURNNAT)} \"$@\"; }}; trap 'kill $RAY_HEAD_PID' EXIT"
    variables = {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with subprocess.Popen(
        ["bash", "-e", "-c", "\n".join([start, *lines, pause, ending, "trap - EXIT"])],
        cwd=tmp_path,
        env=os.environ | PATIENT_START | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as shell:
        printed = ""
        while not (line := shell.stdout.readline()).startswith("up: "):
            assert line, printed
            printed += line
        pid, url, folder = line.split()[1:]
        started = [head := psutil.Process(int(pid)), *head.children(recursive=True)]
        hosts = listening_hosts(started)
        assert len(hosts) >= 3
        assert [host for host in hosts if not host.is_loopback] == []
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{url}/api/jobs/")
        assert Path(folder).stat().st_mode & 0o077 == 0

        # The API server is the one that would probe, and every worker is a child of the raylet.
        (server,) = (one for one in head.children() if "/dashboard.py " in " ".join(one.cmdline()))
        assert (home_of(server) / "ray_bootstrap_config.yaml").exists()
        assert "Usage reporting is disabled" in (
            Path(folder, "ray/session_latest/logs/dashboard.log").read_text()
        )
        assert server.environ()["RAY_USAGE_STATS_REPORT_URL"] == ""
        assert [home_of(one) for one in head.children() if one.name() == "raylet"] == [home]
    assert shell.returncode == 0
    wait_until(lambda: not any(map(is_running, started)), timeout_s=60)
    assert not Path(folder).exists()
    assert not list(home.iterdir())
    assert printed.count("Joined the Ray cluster") == 2
    for results in ("submitted", "joined"):
        assert len(read_csv(tmp_path / "results" / results / "corpus/segment_scores.csv")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--num-cpus=many", "the Ray head did not start"),
        ("--network-ip=127.0.1.1", "other machines cannot reach 127.0.1.1"),
        ("--join", "first source the variables"),
    ],
)
def test_a_node_that_cannot_start_says_so_and_is_not_waited_for(flag, complaint):
    command = [sys.executable, START_RAY, flag]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert complaint in done.stderr


def test_the_guides_slurm_jobs_are_ones_that_run_takes(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = re.findall(r"^sbatch .*deploy/slurm.sbatch (.*)", GUIDE.replace("\\\n", ""), re.M)
    specs = [stage.spec() for line in lines for stage in stages_in(f"turnnat run {line}")]
    assert [spec.inputs[0] for spec in specs] == ["calls.csv"] * 2


def stages_in(line):
    program, *words = shlex.split(line)
    values = vars(build_parser().parse_args(words))
    assert program == "turnnat"
    return stages_of(values.pop("command").options.model_validate(values))


def copied():
    lines = re.findall(r"^COPY (.*) (\S+)$", DOCKERFILE, re.MULTILINE)
    return {source: target for sources, target in lines for source in sources.split()}


def test_the_image_gets_what_it_copies_and_nothing_else():
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied().keys()
    script = (ROOT / "deploy/install_dependencies.sh").read_text()
    assert set(re.findall(r'"\$root/([^"]+)"', script)) <= copied().keys()
    for source, target in copied().items():
        assert (ROOT / source).exists()
        assert Path(target, Path(source).name if target.endswith("/") else "") == Path(source)


def test_the_rayjob_agrees_with_the_image_and_the_guide():
    spec, cluster = RAYJOB["spec"], RAYJOB["spec"]["rayClusterSpec"]
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    code, data = re.findall(r"^WORKDIR (.*)", DOCKERFILE, re.MULTILINE)
    assert re.search(rf" {code}/(\w+)", spec["entrypoint"])[1] in copied()
    assert f"--base-dir {data} " in spec["entrypoint"]
    assert stages_in(spec["entrypoint"].replace(code, str(ROOT)))
    (home,) = re.findall(r"\bHOME=(\S+)", DOCKERFILE)
    assert f"> {home}/ray_bootstrap_config.yaml" in DOCKERFILE
    assert cluster["authOptions"]["mode"] == "token"
    assert f"generic {cluster['authOptions']['secretName']} --from-file=auth_token=" in GUIDE

    groups = cluster["headGroupSpec"], *cluster["workerGroupSpecs"]
    pods = [group["template"]["spec"] for group in groups]
    for pod in (*pods, spec["submitterPodTemplate"]["spec"]):
        assert pod["nodeSelector"]
        assert f"\nUSER {pod['securityContext']['runAsUser']}\n" in DOCKERFILE
    for pod in pods:
        (container,), (volume,) = pod["containers"], pod["volumes"]
        assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": data}]
        variables = {one["name"]: one["value"] for one in container["env"]}
        assert variables == {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}


def test_the_schema_check_refuses_an_unknown_key_at_any_depth():
    group = {"type": "object", "properties": {"size": {"type": "integer"}}}
    fields = {"apiVersion": {}, "kind": {}, "groups": {"type": "array", "items": group}}
    version = {"name": "v1", "served": True, "schema": {"openAPIV3Schema": {"properties": fields}}}
    definition = {"spec": {"group": "g", "names": {"kind": "K"}, "versions": [version]}}
    job = {"apiVersion": "g/v1", "kind": "K", "groups": [{"size": 1}]}
    assert problems(definition, job) == []
    assert "'sise' was unexpected" in problems(definition, job | {"groups": [{"sise": 1}]})[0]
    assert problems(definition, job | {"kind": "L"})


def actions_used_on_aws(config):
    """Do a worker's life with Ray's provider, and a run's storage. Return what each asked for."""
    import boto3
    from botocore.handlers import BUILTIN_HANDLERS
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

    ec2 = boto3.client("ec2", config["provider"]["region"])
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    node = config["available_node_types"]["cpu_spot"]["node_config"] | {"SubnetIds": [subnet]}
    boto3.client("iam").create_instance_profile(
        InstanceProfileName=node["IamInstanceProfile"]["Name"]
    )
    used = set()

    def note(model, **_):
        used.add(f"{model.service_model.service_name}:{model.name}")

    BUILTIN_HANDLERS.append(("before-call", note))
    boto3.DEFAULT_SESSION = None
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    (node_id,) = provider.create_node(node, {"ray-node-type": "worker"}, 1)
    assert provider.non_terminated_nodes({}) == [node_id]
    provider.set_node_tags(node_id, {"ray-node-status": "up-to-date"})
    provider.internal_ip(node_id)
    provider.terminate_nodes([node_id])

    storage.write_bytes(file := f"s3://{BUCKET}/results/run/file", b"x")
    assert storage.read_bytes(file) == b"x"
    storage.remove(file)
    assert not storage.exists(file)
    return used


def test_the_aws_roles_allow_what_the_nodes_do_and_are_those_of_the_cluster(s3):
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    template = yaml.safe_load((ROOT / "deploy/aws_roles.yaml").read_text())
    parts = {name: one["Properties"] for name, one in template["Resources"].items()}
    name = template["Parameters"]["ClusterName"]["Default"]
    assert name == config["cluster_name"]
    for kind, node in config["available_node_types"].items():
        profile = parts["HeadProfile" if kind == "head" else "WorkerProfile"]
        made = profile["InstanceProfileName"]["Fn::Sub"].replace("${ClusterName}", name)
        assert node["node_config"]["IamInstanceProfile"] == {"Name": made}

    def allowed(policy):
        return {action for one in policy["PolicyDocument"]["Statement"] for action in one["Action"]}

    with process_with(s3.variables) as process:
        used = process.submit(actions_used_on_aws, config).result()
    (autoscaler,) = parts["HeadRole"]["Policies"]
    assert {one for one in used if not one.startswith("s3:")} == {
        one for one in allowed(autoscaler) if not one.startswith("iam:")
    }
    # IAM names some of S3's requests differently.
    named = {"HeadObject": "GetObject", "DeleteObjects": "DeleteObject"}
    named |= dict.fromkeys(("ListObjectsV2", "HeadBucket"), "ListBucket")
    asked = {f"s3:{named.get(one[3:], one[3:])}" for one in used if one.startswith("s3:")}
    assert asked == allowed(parts["BucketPolicy"]) - {"s3:AbortMultipartUpload"}
