# NVIDIA DGX B200. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-b200
gpu:
  name: B200 180GB
  tflops: 2250  # 16-bit, dense
  fp8_tflops: 4500
  mxfp8_tflops: 4500
  nvfp4_tflops: 9000
  memory: 179GiB
  memory_bandwidth: 7700GB/s
  processors: 148
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 3200Gbps  # of the whole host
  cpu_link_bandwidth: 50GB/s  # of one GPU
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# The two link efficiencies are fitted to nccl-tests results of this generation.
# Products, attention and launches are fitted to published runs: in 16 bits on one host with Megatron-LM, and in
# fewer with NeMo.
# docs/training.md lists the runs; `orrery calibrate runs` fits all of these to yours.
software:
  matmul_efficiency: 0.485
  narrow_efficiency: 1.26
  attention_efficiency: 0.405
  memory_efficiency: 0.75
  host_link_efficiency: 0.82
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 125
  collective_step_us: 2
  send_us: 50
  step_us: 2000
