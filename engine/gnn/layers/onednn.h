// What the users of oneDNN share. Its calls throw.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "engine/gnn/layers/rows.h"

extern "C" void omp_set_num_threads(int);  // NOLINT(readability-identifier-naming)

namespace orrery::gnn {

// Whatever is planned or run after this call stays on the calling thread.
inline const dnnl::engine& Cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  [[maybe_unused]] thread_local const bool alone = (omp_set_num_threads(1), true);
  return engine;
}

inline void Execute(const dnnl::primitive& kernel, const std::unordered_map<int, dnnl::memory>& arguments) {
  thread_local dnnl::stream stream(Cpu());
  kernel.execute(stream, arguments);
  stream.wait();
}

inline dnnl::memory::desc TileOf(int width, dnnl::memory::data_type type = dnnl::memory::data_type::f32) {
  return {{kTileRows, width}, type, {StrideOf(width), 1}};
}

inline dnnl::memory Wrap(const dnnl::memory::desc& shape, const void* data) {
  return {shape, Cpu(), const_cast<void*>(data)};
}

}  // namespace orrery::gnn
