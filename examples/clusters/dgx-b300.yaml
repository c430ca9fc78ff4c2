# NVIDIA DGX B300. Figures: NVIDIA's data sheets.
# Copy this file and pass it to --cluster. docs/training.md explains the keys.
name: dgx-b300
gpu:
  name: B300 270GB
  tflops: 2250  # 16-bit, dense
  fp8_tflops: 4500
  mxfp8_tflops: 4500
  nvfp4_tflops: 13500
  memory: 268GiB
  memory_bandwidth: 7700GB/s
  processors: 148
host:
  gpus: 8
  wiring: switch
  link_bandwidth: 900GB/s  # of one GPU, in each direction
  network_bandwidth: 6400Gbps  # of the whole host
  cpu_link_bandwidth: 50GB/s  # of one GPU
network:
  latency: 1us  # of each link
  oversubscription: 1
  routing: adaptive
# Those of gb300-nvl72, with products fitted to two published runs of NeMo and the launches of dgx-h100.
# docs/training.md lists the runs; `orrery calibrate runs` fits all of these to yours.
software:
  matmul_efficiency: 0.69
  narrow_efficiency: 0.91
  attention_efficiency: 0.51
  memory_efficiency: 0.75
  host_link_efficiency: 0.82
  network_efficiency: 0.93
  overlap_cost: 0.19
  kernel_us: 4
  launch_us: 85
  collective_step_us: 2
  send_us: 50
  step_us: 2000
