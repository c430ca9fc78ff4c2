#include "engine/formats/ns3_logs.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/status.h"
#include "engine/cluster/routing/ecmp_hash.h"

namespace orrery::cluster {
namespace {

struct Port {
  NodeId node = 0;
  uint32_t number = 0;  // from 1, in the order of the node's cables
};

// By the link that leaves it.
std::vector<Port> PortsOf(const Fabric& fabric) {
  std::vector<uint32_t> counts(fabric.node_count());
  std::vector<Port> ports;
  for (const Cable& cable : fabric.cables) {
    for (const NodeId node : {cable.a, cable.b}) ports.push_back({node, ++counts[node]});
  }
  return ports;
}

// Writes the records in order of `key`; `print(record, text)` appends one.
template <typename Record, typename Key, typename Print>
absl::Status WriteLog(ArtifactSink& artifacts, std::string_view name, const std::vector<Record>& records, Key key,
                      Print print) {
  std::vector<uint32_t> order(records.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t index) { return key(records[index]); });
  ASSIGN_OR_RETURN(const std::unique_ptr<ArtifactWriter> writer, artifacts.Create(name));
  std::string text;
  for (const uint32_t index : order) {
    if (std::ssize(text) > kMiB) RETURN_IF_ERROR(writer->Append(std::exchange(text, {})));
    print(records[index], text);
  }
  RETURN_IF_ERROR(writer->Append(text));
  return writer->Close();
}

void PrintMessage(const MessageRecord& message, std::string& text) {
  absl::StrAppend(&text, absl::Hex(AddressOf(message.source), absl::kZeroPad8), " ",
                  absl::Hex(AddressOf(message.destination), absl::kZeroPad8), " ", message.source_port, " ",
                  kDestinationPort, " ", message.bytes, " ", message.start, " ", message.duration, " ",
                  message.unloaded, "\n");
}

absl::Status WriteQueues(const QueueHistory& history, const std::vector<Port>& ports, ArtifactSink& artifacts) {
  using Sample = QueueHistory::Sample;
  std::vector<Sample> samples = history.Samples();
  const auto line_of = [&](const Sample& sample) { return std::pair(sample.time, ports[sample.link].node); };
  std::ranges::stable_sort(samples, {}, line_of);
  std::string text;
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto line = line_of(samples[i]);
    if (text.empty() || text.back() == '\n') absl::StrAppend(&text, "time ", line.first, " ", line.second);
    absl::StrAppend(&text, " j ", ports[samples[i].link].number, " ", samples[i].bytes);
    if (i + 1 == samples.size() || line_of(samples[i + 1]) != line) text += '\n';
  }
  return artifacts.Write("out/qlen.txt", text);
}

}  // namespace

absl::Status WriteNs3Logs(const Scenario& scenario, const PacketActivity& activity, ArtifactSink& artifacts,
                          Warnings& warnings) {
  const Fabric& fabric = *scenario.fabric;
  const std::vector<Port> ports = PortsOf(fabric);
  RETURN_IF_ERROR(WriteLog(
      artifacts, "out/fct.txt", activity.messages,
      [](const MessageRecord& message) { return message.start + message.duration; }, PrintMessage));
  RETURN_IF_ERROR(WriteLog(
      artifacts, "out/pfc.txt", activity.pauses, [](const PauseRecord& pause) { return pause.time; },
      [&](const PauseRecord& pause, std::string& text) {
        const Port& port = ports[pause.link];
        absl::StrAppend(&text, pause.time, " ", port.node, fabric.is_switch[port.node] ? " 1 " : " 0 ", port.number,
                        pause.paused ? " 1\n" : " 0\n");
      }));
  for (const auto& [name, left_out] :
       {std::pair("fct.txt", activity.unrecorded_messages), std::pair("pfc.txt", activity.unrecorded_pauses)}) {
    if (left_out > 0) warnings.Add(name, " holds the first ", kMostRecords, " lines and leaves out ", left_out);
  }
  return scenario.queue_history ? WriteQueues(activity.queues, ports, artifacts) : absl::OkStatus();
}

}  // namespace orrery::cluster
