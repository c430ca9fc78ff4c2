#include "engine/cluster/nccl/settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"

namespace orrery::cluster::nccl {
namespace {

// A bit for each name that the list bars.
absl::StatusOr<uint8_t> BarredBy(std::string_view list, std::span<const std::string_view> names) {
  list = absl::StripAsciiWhitespace(list);
  const bool excludes = absl::ConsumePrefix(&list, "^");
  uint8_t listed = 0;
  for (const std::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const auto name = std::ranges::find_if(names, [&](std::string_view known) { return SameName(known, item); });
    if (name != names.end()) {
      listed |= 1U << (name - names.begin());
    } else if (!FoldedName(item).starts_with("collnet")) {  // no network here has it, and NCCL then passes over it
      return BadInput(Quoted(item), " is not one of ", absl::StrJoin(names, ", "));
    }
  }
  return static_cast<uint8_t>(excludes ? listed : ~listed);
}

}  // namespace

absl::StatusOr<Filter> Filter::Parse(std::string_view text, std::span<const std::string_view> names) {
  Filter filter;
  filter.text_ = absl::StripAsciiWhitespace(text);
  for (const std::string_view part : absl::StrSplit(text, ';', absl::SkipWhitespace())) {
    const size_t colon = part.find(':');
    ASSIGN_OR_RETURN(const uint8_t barred, BarredBy(part.substr(colon + 1), names));
    if (colon == std::string_view::npos) {
      filter.barred_.fill(barred);
      continue;
    }
    const absl::StatusOr<CollectiveKind> kind = ParseCollectiveKind(part.substr(0, colon));
    if (!kind.ok() || IsPointToPoint(FunctionOf(*kind))) {
      return BadInput(Quoted(part.substr(0, colon)),
                      " is not allreduce, allgather, reducescatter, broadcast or reduce");
    }
    filter.barred_[static_cast<size_t>(FunctionOf(*kind))] = barred;
  }
  return filter;
}

absl::StatusOr<Filter> Filter::OfAlgorithms(std::string_view text) {
  return Parse(text, std::span(kAlgorithmNames).first(static_cast<size_t>(Algorithm::kDirect)));
}

absl::StatusOr<Filter> Filter::OfProtocols(std::string_view text) { return Parse(text, kProtocolNames); }

}  // namespace orrery::cluster::nccl
