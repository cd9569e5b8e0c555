# A Ray cluster on AWS: `ray up cluster.yaml`. docs/guides/cluster.md has the steps.
# Ray's launcher needs boto3 on your machine: `pip install --constraint constraints.txt boto3`.
# It passes Ray's schema, but has not been launched on a cloud. Fill in the image's REPLACE first.
cluster_name: turnnat
max_workers: 68
upscaling_speed: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  # Spot instances cannot be stopped and reused.
  cache_stopped_nodes: false
  # Ray's default security group admits SSH, and otherwise only the cluster's own nodes.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # The head plans and reduces. With no CPUs to offer, it is never given a shard.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      # Ubuntu 24.04 with NVIDIA's driver, such as AWS's Deep Learning Base GPU AMI.
      # An image of your own, with the dependencies, spares each new node their installation.
      ImageId: &image ami-REPLACE
      # deploy/aws_roles.yaml creates both profiles.
      IamInstanceProfile: {Name: turnnat-head}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  cpu_spot:
    min_workers: 0
    max_workers: 64
    # One vCPU is one whole core on this type.
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *image
      IamInstanceProfile: {Name: turnnat-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: turnnat-worker}
      BlockDeviceMappings: *disk

# Nodes get the pinned dependencies; `turnnat submit` brings the code with each job.
file_mounts:
  ~/turnnat/constraints.txt: constraints.txt
  ~/turnnat/pyproject.toml: pyproject.toml
  ~/turnnat/tools/install_cpu_torch.sh: tools/install_cpu_torch.sh
  ~/turnnat/deploy/install_dependencies.sh: deploy/install_dependencies.sh

initialization_commands: []
# On an image that already has the dependencies, these download nothing.
setup_commands:
  - >-
    test -x ~/venv/bin/pip ||
    (sudo apt-get update -q && sudo apt-get install -qy python3.12-venv)
  - PYTHON=python3.12 sh ~/turnnat/deploy/install_dependencies.sh ~/venv
  # Ray's launcher runs each command in a new interactive shell, which reads this file.
  - >-
    grep -q RAY_AUTH_MODE ~/.bashrc ||
    echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL='
    >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1
    --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
