# NVIDIA GB200 NVL72: racks of 18 hosts with four GPUs each. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: gb200-nvl72
gpu:
  name: GB200 186GB
  tflops: 2500  # 16-bit, dense
  memory: 185GiB
  memory_bandwidth: 8000GB/s
  processors: 152
host:
  gpus: 4
  domain_gpus: 72  # that NVLink joins
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 1600Gbps  # of the whole host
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
