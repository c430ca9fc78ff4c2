// The configuration text of ASTRA-sim's ns-3 network: keys, each followed by its values.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

// Holds every key that ns-3 knows, checked for its type. Methods take keys in capitals.
class Ns3Config {
 public:
  static absl::StatusOr<Ns3Config> Parse(std::string_view file, std::string_view text, Warnings& warnings);

  // The configuration of a run without a file: it gives Transport's defaults.
  static Ns3Config WithoutFile();

  absl::Status Set(std::string_view key, std::string_view value);

  // The key's value, else ns-3's default, else "".
  std::string Text(std::string_view key) const;

  // The key's first number, else ns-3's default, else 0. A rate is in bits a second.
  double Number(std::string_view key) const;
  bool IsOn(std::string_view key) const { return Number(key) != 0; }

  // All numbers of a key that was given.
  std::vector<double> Numbers(std::string_view key) const;

  // The keys that were given. It reads back to the same.
  std::string Write() const;

 private:
  // Takes the key's values off the front of `words`.
  absl::Status Take(std::string_view key, std::span<const std::string_view>& words);

  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

}  // namespace orrery::cluster
