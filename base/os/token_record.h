// How a server that made its own token tells the clients of the same user, as Jupyter does.
//
// It leaves a file named after each address that it listens on, in a folder that only that user can enter, and holds
// a lock on the file for as long as it lives. A client ignores a file that nobody holds, so whoever takes the port
// afterwards gets no token. client/python/src/orrery/credentials.py reads the same files.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/os/address.h"
#include "base/os/file.h"

namespace orrery {

class TokenRecord {
 public:
  // `address` is in digits, and this process listens on it for as long as the record lives.
  static absl::StatusOr<std::unique_ptr<TokenRecord>> Publish(const HostPort& address, const std::string& token);
  ~TokenRecord() { RemoveTree(path_); }

  // The token of this user's server at an address in digits, if one runs there.
  static std::optional<std::string> Find(const HostPort& address);

 private:
  TokenRecord(Path path, UniqueFd file) : path_(std::move(path)), file_(std::move(file)) {}

  const Path path_;
  const UniqueFd file_;
};

}  // namespace orrery
