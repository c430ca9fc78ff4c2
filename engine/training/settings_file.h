// A YAML file of a name and sections of keys, as clusters and frameworks have.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "engine/document/scalars.h"

namespace orrery::training {

struct Key {
  std::string_view section;
  std::string_view name;
  bool required;
  std::function<absl::Status(const std::string&)> read;  // a list comes with commas between its items
};

// Leaves `name` alone if the file gives none.
absl::Status ReadSettings(std::string_view file, std::string_view text, std::vector<Key> keys, std::string& name);

template <typename Target, typename Parse>
auto Parsed(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(target, parse(text));
    return absl::OkStatus();
  };
}

inline auto Number(double& target, double low, double high, double unit = 1) {
  return [&target, low, high, unit](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const double number, ParseNumber(text, low, high));
    target = number * unit;
    return absl::OkStatus();
  };
}

inline auto Text(std::string& target) {
  return [&target](const std::string& text) {
    target = text;
    return absl::OkStatus();
  };
}

}  // namespace orrery::training
