# NVIDIA DGX A100 320GB. GPU figures: NVIDIA's, as listed at glennklockwood.com/garden/processors/A100.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-a100-40gb
gpu:
  name: A100 40GB
  tflops: 312  # 16-bit, dense
  memory: 40GiB
  memory_bandwidth: 1555GB/s
  processors: 108
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 300GB/s  # of one GPU, in each direction
  network_bandwidth: 1600Gbps  # of the whole host
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# Those of dgx-a100.
software:
  matmul_efficiency: 0.86
  attention_efficiency: 0.6
  memory_efficiency: 0.75
  host_link_efficiency: 0.78
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 85
  collective_step_us: 2
  send_us: 50
  step_us: 2000
