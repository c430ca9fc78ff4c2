# A host of eight H800, which are H100s with 400 GB/s of NVLink in place of 900. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: hgx-h800
gpu:
  name: H800 80GB
  tflops: 989  # 16-bit, dense
  fp8_tflops: 1979
  memory: 80GiB
  memory_bandwidth: 3350GB/s
  processors: 132
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 200GB/s  # of one GPU, in each direction
  network_bandwidth: 3200Gbps  # of the whole host
  cpu_link_bandwidth: 50GB/s  # of one GPU
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# Those of dgx-h100.
software:
  matmul_efficiency: 0.67
  narrow_efficiency: 0.91
  attention_efficiency: 0.62
  memory_efficiency: 0.75
  host_link_efficiency: 0.85
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 85
  collective_step_us: 2
  send_us: 50
  step_us: 2000
