# NVIDIA DGX H100. GPU figures: NVIDIA's, as listed at glennklockwood.com/garden/processors/h100.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-h100
gpu:
  name: H100 80GB
  tflops: 989  # 16-bit, dense
  memory: 80GiB
  memory_bandwidth: 3350GB/s
  processors: 132
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 450GB/s  # of one GPU, in each direction
  network_bandwidth: 3200Gbps  # of the whole host
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# The two link efficiencies are fitted to nccl-tests results of this generation. The rest are estimates for
# well-tuned software, fitted to no training run; `orrery calibrate runs` fits them to yours.
software:
  matmul_efficiency: 0.72
  attention_efficiency: 0.4
  memory_efficiency: 0.75
  host_link_efficiency: 0.85
  network_efficiency: 0.93
  kernel_us: 4
  launch_us: 10
  collective_step_us: 2
  send_us: 50
  step_us: 2000
