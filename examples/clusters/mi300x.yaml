# AMD Instinct MI300X platform with one 400 Gb/s port for each GPU. GPU figures: AMD's published peaks.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: mi300x
gpu:
  name: MI300X
  tflops: 1307  # 16-bit, dense
  fp8_tflops: 2615
  memory: 192GiB
  memory_bandwidth: 5300GB/s
  processors: 304
host:
  gpus: 8
  wiring: mesh
  link_bandwidth: 448GB/s  # of one GPU, in each direction
  network_bandwidth: 3200Gbps  # of the whole host
  cpu_link_bandwidth: 50GB/s  # of one GPU
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# The two link efficiencies are fitted to nccl-tests results of this generation. The rest are estimates for
# well-tuned software, fitted to no training run; `orrery calibrate runs` fits them to yours.
software:
  matmul_efficiency: 0.5
  narrow_efficiency: 0.91
  attention_efficiency: 0.25
  memory_efficiency: 0.75
  host_link_efficiency: 0.73
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 85
  collective_step_us: 2
  send_us: 50
  step_us: 2000
