# Workstations with four RTX 4090 on PCIe 4.0 x16, and 25 Gb/s Ethernet. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: pcie-workstation
gpu:
  name: RTX 4090
  tflops: 165  # 16-bit, dense
  fp8_tflops: 330
  memory: 24GiB
  memory_bandwidth: 1008GB/s
  processors: 128
host:
  gpus: 4
  wiring: pcie
  link_bandwidth: 32GB/s  # of one GPU, in each direction
  network_bandwidth: 25Gbps  # of the whole host
  cpu_memory_bandwidth: 80GB/s
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: ecmp
# Estimates, fitted to nothing. What PCIe achieves depends on the board, so run nccl-tests and pass its log to
# `orrery calibrate network`.
software:
  matmul_efficiency: 0.85
  narrow_efficiency: 0.91
  attention_efficiency: 0.6
  memory_efficiency: 0.75
  host_link_efficiency: 0.6
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 85
  collective_step_us: 2
  send_us: 50
  step_us: 2000
