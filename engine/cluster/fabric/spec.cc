#include "engine/cluster/fabric/spec.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

absl::Status Fill(std::string_view text, absl::StatusOr<double> (*parse)(std::string_view), double LinkType::* field,
                  std::vector<LinkType>& links) {
  const std::vector<std::string_view> values = absl::StrSplit(text, ':');
  if (values.size() != 1 && values.size() != links.size()) {
    return BadInput("has ", values.size(), " values, but takes 1",
                    links.size() > 1 ? absl::StrCat(" or ", links.size()) : "");
  }
  for (size_t i = 0; i < links.size(); ++i) {
    ASSIGN_OR_RETURN(links[i].*field, parse(values[i % values.size()]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Spec> Spec::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::vector<std::string_view> parts = absl::StrSplit(text.substr(colon + 1), ',', absl::SkipWhitespace());
  if (colon == std::string_view::npos || parts.empty()) return BadInput("needs a kind and a size, as in torus:4x4x8");
  Spec spec;
  spec.kind_ = text.substr(0, colon);
  ASSIGN_OR_RETURN(spec.shape_, ParseShape(parts[0]));
  for (size_t i = 1; i < parts.size(); ++i) {
    const size_t equals = parts[i].find('=');
    if (equals == std::string_view::npos) return BadInput(Quoted(parts[i]), " is not an option, such as bw=400Gbps");
    const std::string_view name = absl::StripAsciiWhitespace(parts[i].substr(0, equals));
    if (std::ranges::any_of(spec.options_, [&](const auto& option) { return SameName(option.first, name); })) {
      return BadInput("the option ", Quoted(name), " is given twice");
    }
    spec.options_.emplace_back(name, parts[i].substr(equals + 1));
  }
  return spec;
}

absl::StatusOr<uint32_t> Spec::HostCount() const {
  if (shape_.size() == 1) return shape_[0];
  return BadInput("the size must be one number, the count of hosts, not ", ShapeText(shape_));
}

std::optional<std::string> Spec::Take(std::string_view name) {
  known_.emplace_back(name);
  const auto found = std::ranges::find_if(options_, [&](const auto& option) { return SameName(option.first, name); });
  if (found == options_.end()) return std::nullopt;
  std::string value = std::move(found->second);
  options_.erase(found);
  return value;
}

absl::StatusOr<uint32_t> Spec::TakeWhole(std::string_view name, uint32_t fallback, uint32_t low, uint32_t high) {
  const std::optional<std::string> text = Take(name);
  if (!text) return fallback;
  ASSIGN_OR_RETURN(const int64_t number, At(name, ParseWhole(*text, low, high)));
  return static_cast<uint32_t>(number);
}

absl::StatusOr<double> Spec::TakeRatio(std::string_view name) {
  constexpr double kLargestRatio = 1024;
  const std::string text = Take(name).value_or("1");
  return At(name, ParseNumber(absl::StripSuffix(text, ":1"), 1, kLargestRatio));
}

absl::StatusOr<std::vector<LinkType>> Spec::TakeLinks(std::string_view prefix, LinkType fallback, size_t count) {
  std::vector<LinkType> links(count, fallback);
  if (const std::optional<std::string> text = Take(absl::StrCat(prefix, "bw"))) {
    RETURN_IF_ERROR(At(known_.back(), Fill(*text, ParseLinkRate, &LinkType::bits_per_second, links)));
  }
  if (const std::optional<std::string> text = Take(absl::StrCat(prefix, "lat"))) {
    RETURN_IF_ERROR(At(known_.back(), Fill(*text, ParseLinkDelay, &LinkType::delay_ns, links)));
  }
  return links;
}

absl::StatusOr<LinkType> Spec::TakeLink(std::string_view prefix, LinkType fallback) {
  ASSIGN_OR_RETURN(const std::vector<LinkType> links, TakeLinks(prefix, fallback, 1));
  return links[0];
}

absl::StatusOr<bool> Spec::TakeAdaptive() { return At("routing", IsAdaptive(Take("routing").value_or("ecmp"))); }

absl::Status Spec::CheckAllTaken() const {
  if (options_.empty()) return absl::OkStatus();
  return BadInput(Quoted(options_[0].first), " is not an option here; choose from ", absl::StrJoin(known_, ", "));
}

}  // namespace orrery::cluster
