// The server's errors and warnings name a request's fields, as in "`gradient_bytes`". A user of the CLI wrote flags.
#pragma once

#include <string>
#include <string_view>

#include "base/command_line/command_line.h"

namespace google::protobuf {
class Message;
}

namespace orrery::cli {

// Puts the flag in the place of each field that one of `program`'s commands can set.
std::string WithFlags(std::string_view text, const Command& program);

// The same for every warning, error and reason within a result.
void UseFlags(google::protobuf::Message& result, const Command& program);

}  // namespace orrery::cli
