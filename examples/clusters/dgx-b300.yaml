# NVIDIA DGX B300. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-b300
gpu:
  name: B300 270GB
  tflops: 2250  # 16-bit, dense
  memory: 268GiB
  memory_bandwidth: 7700GB/s
  processors: 148
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 6400Gbps  # of the whole host
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# Those of dgx-b200, but for attention, whose exponentials this GPU computes twice as fast.
software:
  matmul_efficiency: 0.68
  attention_efficiency: 0.45
  memory_efficiency: 0.75
  host_link_efficiency: 0.82
  network_efficiency: 0.93
  kernel_us: 4
  launch_us: 10
  collective_step_us: 2
  send_us: 50
  step_us: 2000
