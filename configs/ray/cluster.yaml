# An example for `ray up`, which we check against Ray's schema and have never launched. It rents GPUs that cost money.
# Run it from the checkout. On the head node:
#   RAY_ADDRESS=auto foresight episodes Qwen3-8B WordTaboo --preset gpu --distribute 4
cluster_name: foresight
max_workers: 3
idle_timeout_minutes: 10
provider: {type: aws, region: us-east-1}
auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8, GPU: 1}
    node_config: &machine
      InstanceType: g6e.2xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  sampler:
    min_workers: 0
    max_workers: 3
    resources: {CPU: 8, GPU: 1}
    node_config: *machine

file_mounts: {"~/foresight": "."}
rsync_exclude: ["**/.venv", "**/runs", "**/.git"]
setup_commands:
  - cd ~/foresight && pip install '.[ray,vllm]'
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
