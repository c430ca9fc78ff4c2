// The server's errors and warnings name a request's fields, as in "`gradient_bytes`". A user of the CLI writes flags.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/command_line/command_line.h"

namespace orrery::options {

// Puts the flag in the place of each field that `program` or one of its commands can set.
std::string WithFlags(std::string_view text, const Command& program);

// "--seq-len" becomes "`seq_len`", as a keyword in Python is written. What is quoted stays as it was given.
std::string WithKeywords(std::string_view text);

// Command::Apply(), where a field's name will do for its flag: "--sequence-length=4096", "--gpu-mtbf-ns=1e15".
absl::Status ApplyByAnyName(Command& command, std::span<const std::string> words);

}  // namespace orrery::options
