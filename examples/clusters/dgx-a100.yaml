# NVIDIA DGX A100 640GB. GPU figures: NVIDIA's, as listed at glennklockwood.com/garden/processors/A100.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-a100
gpu:
  name: A100 80GB
  tflops: 312  # 16-bit, dense
  memory: 80GiB
  memory_bandwidth: 2039GB/s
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
# The two link efficiencies are fitted to nccl-tests results of this generation.
# The efficiency of products is fitted to the runs of Korthikanti et al. (arXiv:2205.05198).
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
