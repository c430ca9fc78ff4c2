# NVIDIA's tuned recipes for NeMo and Megatron-Bridge: 16-bit gradients, CUDA graphs, and every overlap that applies.
# Copy this file and pass it to --framework. docs/frameworks.md explains the keys, and what these values are fitted to.
name: nemo
launch:
  style: nemo
defaults:
  zero: 1
  sequence_parallel: true
  etp: 1
  tp_overlap: true
  ep_overlap: true
  dispatcher: deepep
  cp_comm: p2p
  loss: in-place
state:
  weight_bytes: 2
  gradient_bytes: 2
  optimizer_bytes: 12
  narrow_weights: true
  reshards_in_pipeline: true
kernels:
  fused_accumulation: true
  narrow_dispatch: true
  memory_passes: 1
  expert_passes: 2.1
  cast_passes: 1
  launch_share: 0.83
range:
  dense_low: 0.88
  dense_high: 1.25
  experts_low: 0.75
  experts_high: 1.5
