// Setters that the options of several kinds of job share.
#pragma once

#include <string>
#include <string_view>

#include "base/command_line/values.h"
#include "base/text.h"
#include "orrery/v1/input.pb.h"

namespace orrery::options {

inline constexpr const char* kCollectiveChoices =
    "all_reduce|all_gather|reduce_scatter|all_to_all|broadcast|reduce|gather|scatter|barrier";

// For a word such as a back end's name, which the engine checks.
template <typename Message>
Setter Word(Message& message, std::string* (Message::*field)()) {
  return [&message, field](const std::string& value) {
    *(message.*field)() = ToValidUtf8(value);
    return absl::OkStatus();
  };
}

// A file that the manifest will hold.
inline absl::StatusOr<v1::InputFile> ParseFile(std::string_view path) {
  if (path.empty()) return BadInput("the value is empty");
  v1::InputFile file;
  file.set_name(ToValidUtf8(path));
  return file;
}

}  // namespace orrery::options
