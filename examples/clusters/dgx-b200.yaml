# NVIDIA DGX B200. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-b200
gpu:
  name: B200 180GB
  tflops: 2250  # 16-bit, dense
  memory: 179GiB
  memory_bandwidth: 7700GB/s
  processors: 148
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 3200Gbps  # of the whole host
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# The two link efficiencies are fitted to nccl-tests results of this generation. The rest are estimates for
# well-tuned software, fitted to no training run; `orrery calibrate runs` fits them to yours.
software:
  matmul_efficiency: 0.68
  attention_efficiency: 0.4
  memory_efficiency: 0.75
  host_link_efficiency: 0.82
  network_efficiency: 0.93
  kernel_us: 4
  launch_us: 10
  collective_step_us: 2
  send_us: 50
  step_us: 2000
