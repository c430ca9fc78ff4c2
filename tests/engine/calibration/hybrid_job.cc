#include "tests/engine/calibration/hybrid_job.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace orrery {
namespace {

constexpr double kBusBytesPerNs = 50;

// A kernel, or a part of a batch's.
struct Task {
  std::string name;
  Nanos time = 0;          // once all its ranks are ready
  std::vector<int> ranks;  // of a message: its sender, its receiver and -1
  std::string record;      // the arguments of record_param_comms
  bool with_next = false;  // shares its kernel
  Nanos end = -1;
};

class Scripter {
 public:
  Scripter(const HybridJob& job, int rank) : job_(job), rank_(rank) {
    const int outer = rank / job.tensor;
    stage_ = job.stages_outermost ? outer / job.replicas : outer % job.stages;
    replica_ = job.stages_outermost ? outer % job.replicas : outer / job.stages;
  }

  std::vector<Task> Step() && {
    const bool last = stage_ + 1 == job_.stages;
    const int shards = job_.sharding == HybridJob::kNone ? 1 : job_.shard_size > 0 ? job_.shard_size : job_.replicas;
    const std::vector<int> data = Replicas(replica_ / shards * shards, shards, 1);
    const std::vector<int> all = Replicas(0, job_.replicas, 1);
    const auto layer = [&](Nanos time, bool reduces) {
      if (job_.sharding == HybridJob::kWeights) Collective("_allgather_base", data, "mesh_dp_shard", job_.weights);
      tasks_.push_back({"gemm", time});
      Collective("allreduce", Tensor(), "TENSOR_MODEL_PARALLEL_GROUP", job_.activations);
      if (reduces && job_.sharding == HybridJob::kWeights)
        Collective("_reduce_scatter_base", data, "mesh_dp_shard", job_.weights);
    };
    for (int i = 0; i < job_.micro_batches; ++i) {
      // The result of one micro-batch leaves as the input of the next comes in.
      if (stage_ > 0) Message("recv", -1, false);
      for (int j = 0; j < job_.layers; ++j) layer(job_.forward_ns, false);
      if (!last) Message("send", 1, job_.batches_sends && stage_ > 0 && i + 1 < job_.micro_batches);
    }
    if (job_.features > 0) Collective("_allgather_base", all, "mesh_dp_shard", job_.features * job_.replicas);
    for (int i = 0; i < job_.micro_batches; ++i) {
      if (!last) Message("recv", 1, false);
      for (int j = 0; j < job_.layers; ++j) layer(2 * job_.forward_ns, i + 1 == job_.micro_batches);
      if (stage_ > 0) Message("send", -1, false);
    }
    const Bytes model = job_.weights * job_.layers;
    if (job_.sharding == HybridJob::kNone) Collective("allreduce", all, "DATA_PARALLEL_GROUP", model);
    if (job_.sharding == HybridJob::kOptimizer) Collective("_reduce_scatter_base", data, "DATA_PARALLEL_GROUP", model);
    if (job_.shard_size > 0) {
      const std::vector<int> others = Replicas(replica_ % shards, job_.replicas / shards, shards);
      Collective("allreduce", others, "mesh_dp_replicate", model / shards);
    }
    if (job_.stages > 1 && (stage_ == 0 || last))
      Collective("allreduce", {At(0, replica_), At(job_.stages - 1, replica_)}, "EMBEDDING_GROUP",
                 4 * job_.activations);
    tasks_.push_back({"update", model / 20 / shards});
    if (job_.sharding == HybridJob::kOptimizer) Collective("_allgather_base", data, "DATA_PARALLEL_GROUP", model);
    return std::move(tasks_);
  }

 private:
  int At(int stage, int replica) const {
    const int outer = job_.stages_outermost ? stage * job_.replicas + replica : replica * job_.stages + stage;
    return outer * job_.tensor + rank_ % job_.tensor;
  }

  std::vector<int> Tensor() const {
    std::vector<int> ranks(job_.tensor);
    for (int i = 0; i < job_.tensor; ++i) ranks[i] = rank_ - rank_ % job_.tensor + i;
    return ranks;
  }

  std::vector<int> Replicas(int first, int count, int stride) const {
    std::vector<int> ranks(count);
    for (int i = 0; i < count; ++i) ranks[i] = At(stage_, first + i * stride);
    return ranks;
  }

  std::string Record(const std::string& name, const std::vector<int>& ranks, const std::string& role,
                     Bytes input) const {
    return absl::StrFormat(R"("Collective name": "%s", "In msg nelems": %d, "dtype": "Byte", "Group size": %d, )"
                           R"("Process Group Name": "%d", "Process Group Description": "%s", )"
                           R"("Process Group Ranks": "[%s]")",
                           name, input, ranks.size(), 1000 * role.size() + ranks[0],
                           job_.described ? role : "undefined", absl::StrJoin(ranks, ", "));
  }

  void Collective(const std::string& name, const std::vector<int>& ranks, const std::string& role, Bytes size) {
    const auto count = std::ssize(ranks);
    if (count == 1) return;
    const Bytes of_others = size - size / count;
    const double moved = static_cast<double>(of_others) * (name == "allreduce" ? 2 : 1);
    tasks_.push_back({name, static_cast<Nanos>(moved / kBusBytesPerNs), ranks,
                      Record(name, ranks, role, name == "_allgather_base" ? size / count : size)});
  }

  void Message(const std::string& name, int direction, bool with_next) {
    std::vector<int> pipeline(job_.stages);
    for (int i = 0; i < job_.stages; ++i) pipeline[i] = At(i, replica_);
    const int peer = pipeline[stage_ + direction];
    const bool sends = name == "send";
    tasks_.push_back({name, static_cast<Nanos>(static_cast<double>(job_.activations) / kBusBytesPerNs),
                      sends ? std::vector{rank_, peer, -1} : std::vector{peer, rank_, -1},
                      absl::StrCat(Record(name, pipeline, "PIPELINE_MODEL_PARALLEL_GROUP", job_.activations),
                                   sends ? R"(, "Dst Rank": )" : R"(, "Src Rank": )", peer),
                      with_next});
  }

  const HybridJob& job_;
  int rank_;
  int stage_;
  int replica_;
  std::vector<Task> tasks_;
};

// One stream runs everything, and the host has launched a whole step before its first kernel ends.
struct Gpu {
  std::vector<Task> tasks;
  size_t next = 0;
  Nanos free = 0;
  Nanos host = 0;
  Nanos clock = 0;
  int correlation = 0;
  std::vector<std::string> events;

  std::span<Task> Current() {
    return std::span(tasks).subspan(next, next == tasks.size() ? 0 : tasks[next].with_next ? 2 : 1);
  }

  void Write(const HybridJob& job, std::span<const Task> parts, Nanos end) {
    const std::string id = absl::StrCat("\"correlation\": ", ++correlation);
    const bool batch = job.batches_sends && !parts[0].ranks.empty() && parts[0].ranks.back() < 0;
    for (const Task& part : parts) {
      if (!part.record.empty())
        events.push_back(Span("cpu_op", "record_param_comms", clock + (host += 10), batch ? 5 : 50, part.record));
    }
    if (parts[0].name == "update") events.push_back(Span("user_annotation", "Optimizer.step#SGD", clock + host, 50));
    events.push_back(Span("cuda_runtime", "cudaLaunchKernel", clock + host + 20, 10, id));
    host += 100;
    const std::string name = parts[0].record.empty() ? parts[0].name : "ncclDevKernel_Generic";
    events.push_back(Span("kernel", name, clock + free, end - free, id + R"(, "stream": 7)"));
    free = end;
    next += parts.size();
  }
};

// Runs the task if all its ranks have reached it.
void Meet(Task& task, std::vector<Gpu>& gpus) {
  std::vector<Task*> all;
  Nanos start = 0;
  for (const int rank : task.ranks) {
    if (rank < 0) continue;
    const std::span<Task> theirs = gpus[rank].Current();
    const auto same =
        std::ranges::find_if(theirs, [&](const Task& one) { return one.ranks == task.ranks && one.end < 0; });
    if (same == theirs.end()) return;
    all.push_back(&*same);
    start = std::max(start, gpus[rank].free);
  }
  for (Task* one : all) one->end = start + task.time;
}

}  // namespace

FakeRun RunHybrid(const HybridJob& job) {
  std::vector<Gpu> gpus(job.world());
  FakeRun run;
  Nanos last_end = 0;
  for (int step = 0; step < 4; ++step) {
    std::vector<Nanos> starts;
    for (int rank = 0; rank < job.world(); ++rank) {
      Gpu& gpu = gpus[rank];
      gpu.tasks = Scripter(job, rank).Step();
      gpu.next = 0;
      gpu.clock = 1'000'000'000 + rank * job.clock_skew_ns;
      gpu.free = gpu.host + 1'000;
      starts.push_back(gpu.host);
    }
    while (std::ranges::any_of(gpus, [](Gpu& gpu) { return !gpu.Current().empty(); })) {
      for (Gpu& gpu : gpus) {
        const std::span<Task> parts = gpu.Current();
        for (Task& part : parts) {
          if (part.ranks.empty()) part.end = gpu.free + part.time;
          if (part.end < 0) Meet(part, gpus);
        }
        if (!parts.empty() && std::ranges::min(parts, {}, &Task::end).end >= 0)
          gpu.Write(job, parts, std::ranges::max(parts, {}, &Task::end).end);
      }
    }
    for (int rank = 0; rank < job.world(); ++rank) {
      Gpu& gpu = gpus[rank];
      gpu.events.push_back(Span("cuda_runtime", "cudaDeviceSynchronize", gpu.clock + gpu.host, gpu.free - gpu.host,
                                absl::StrCat("\"correlation\": ", ++gpu.correlation)));
      gpu.host = gpu.free + 100;
      gpu.events.push_back(Span("user_annotation", absl::StrCat("ProfilerStep#", step), gpu.clock + starts[rank],
                                gpu.host - starts[rank]));
    }
    const Nanos end = std::ranges::max(gpus, {}, &Gpu::free).free;
    run.step_ms = static_cast<double>(end - last_end) / 1e6;
    last_end = end;
  }
  for (int rank = 0; rank < job.world(); ++rank) run.traces.push_back(TraceOf(gpus[rank].events, rank, job.world()));
  return run;
}

}  // namespace orrery
