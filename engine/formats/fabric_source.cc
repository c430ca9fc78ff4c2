#include "engine/formats/fabric_source.h"

#include "base/status.h"
#include "engine/cluster/fabric/generate.h"
#include "engine/formats/topology_text.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {

absl::StatusOr<Fabric> LoadFabric(const v1::FabricSource& source, FileSource& files, Warnings& warnings) {
  if (source.has_spec()) return GenerateFabric(source.spec());
  if (!source.has_file()) return BadInput("no fabric: give ns-3 topology text, or a spec such as torus:4x4x8");
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, source.file()));
  return ParseTopologyText(source.file().name(), text, warnings);
}

}  // namespace orrery::cluster
