# Megatron-LM with Transformer Engine: fused kernels, 32-bit gradients, and no tuned overlap.
# Copy this file and pass it to --framework. docs/frameworks.md explains the keys, and what these values are fitted to.
name: megatron
launch:
  style: megatron
defaults:
  dispatcher: alltoall
  cp_comm: p2p
  loss: in-place
state:
  weight_bytes: 2
  gradient_bytes: 4
  optimizer_bytes: 12
  narrow_weights: true
  reshards_in_pipeline: true
kernels:
  fused_accumulation: true
  narrow_dispatch: false
  memory_passes: 1.4
  expert_passes: 2.7
  cast_passes: 1
  launch_share: 1
range:
  dense_low: 0.88
  dense_high: 1.25
  experts_low: 0.75
  experts_high: 1.5
