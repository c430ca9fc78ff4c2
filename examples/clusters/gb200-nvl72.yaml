# NVIDIA GB200 NVL72: racks of 18 hosts with four GPUs each. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: gb200-nvl72
gpu:
  name: GB200 186GB
  tflops: 2500  # 16-bit, dense
  fp8_tflops: 5000
  mxfp8_tflops: 5000
  nvfp4_tflops: 10000
  memory: 185GiB
  memory_bandwidth: 8000GB/s
  processors: 152
host:
  gpus: 4
  domain_gpus: 72  # that NVLink joins
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 1600Gbps  # of the whole host
  cpu_link_bandwidth: 225GB/s  # of one GPU to Grace
  cpu_memory_bandwidth: 768GB/s
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# The two link efficiencies are fitted to nccl-tests results of this generation.
# Products and attention are fitted to published runs of NeMo, of which none is in 16 bits.
# docs/training.md lists the runs; `orrery calibrate runs` fits all of these to yours.
software:
  matmul_efficiency: 0.565
  narrow_efficiency: 0.91
  attention_efficiency: 0.42
  memory_efficiency: 0.75
  host_link_efficiency: 0.82
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 50
  collective_step_us: 2
  send_us: 50
  step_us: 2000
