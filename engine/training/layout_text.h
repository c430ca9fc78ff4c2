// A layout as a message and as options. The fields of v1::Layout are also the options' names, the columns of a table of
// runs and the defaults of a framework.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "engine/training/layout.h"

namespace orrery::training {

// The names, among `names`, of those in `modules`.
std::vector<std::string_view> NamesOf(Modules modules, std::span<const std::string_view> names);

// `field` must exist.
absl::Status SetField(std::string_view field, std::string_view text, v1::Layout& message);

// It resolves to the same layout under any framework.
void Describe(const Layout& layout, v1::Layout& message);

// As options of `orrery simulate`, without those at their defaults.
std::string OptionsOf(const Layout& layout, const Model& model, const Framework& framework);

}  // namespace orrery::training
