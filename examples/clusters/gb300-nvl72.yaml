# NVIDIA GB300 NVL72: racks of 18 hosts with four GPUs each. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: gb300-nvl72
gpu:
  name: GB300 279GB
  tflops: 2500  # 16-bit, dense
  memory: 277GiB
  memory_bandwidth: 8000GB/s
  processors: 152
host:
  gpus: 4
  domain_gpus: 72  # that NVLink joins
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 3200Gbps  # of the whole host
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# Those of gb200-nvl72, but for attention, whose exponentials this GPU computes twice as fast.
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
