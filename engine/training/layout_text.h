// A layout as a message and as options. The fields of v1::Layout are also the options' names, the columns of a table of
// runs and the defaults of a framework.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "engine/training/layout.h"

namespace orrery::training {

// Its position among `names`.
absl::StatusOr<size_t> FindName(std::string_view name, std::span<const std::string_view> names);

template <typename Enum>
absl::StatusOr<Enum> ParseName(std::string_view name, std::span<const std::string_view> names) {
  ASSIGN_OR_RETURN(const size_t index, FindName(name, names));
  return static_cast<Enum>(index);
}

template <typename Enum>
std::string_view NameIn(std::span<const std::string_view> names, Enum value) {
  return names[static_cast<size_t>(value)];
}

// `field` must exist.
absl::Status SetField(std::string_view field, std::string_view text, v1::Layout& message);

// It resolves to the same layout under any framework.
void Describe(const Layout& layout, v1::Layout& message);

// As options of `orrery simulate`, without those at their defaults.
std::string OptionsOf(const Layout& layout, const Model& model, const Framework& framework);

}  // namespace orrery::training
