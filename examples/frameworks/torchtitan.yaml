# torchtitan with FSDP2 and torch.compile: 32-bit shards, from which 16-bit weights are gathered.
# Copy this file and pass it to --framework. docs/frameworks.md explains the keys, and what these values are fitted to.
name: torchtitan
launch:
  style: torchtitan
defaults:
  zero: 3
  sequence_parallel: true
  etp: 1
  pp_overlap: true
  dispatcher: alltoall
  cp_comm: allgather
  loss: plain
state:
  weight_bytes: 4
  gradient_bytes: 4
  optimizer_bytes: 8
  narrow_weights: false
  reshards_in_pipeline: false
kernels:
  fused_accumulation: false
  narrow_dispatch: false
  memory_passes: 1.4
  expert_passes: 2.7
  cast_passes: 2
  launch_share: 0.5
range:
  dense_low: 0.85
  dense_high: 1.5
  experts_low: 0.75
  experts_high: 2
