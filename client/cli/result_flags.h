#pragma once

#include "base/command_line/command_line.h"

namespace google::protobuf {
class Message;
}

namespace orrery::cli {

// Puts flags in the place of fields, in every warning, error and reason within a result.
void UseFlags(google::protobuf::Message& result, const Command& program);

}  // namespace orrery::cli
