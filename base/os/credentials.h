// The files with which a client and a server prove who they are. No error repeats any of their content.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery {

// A call carries its token in the metadata "authorization: Bearer TOKEN".
inline constexpr const char* kAuthorizationKey = "authorization";
inline constexpr const char* kBearerScheme = "Bearer ";

// One token a line, and at least one in all. '#' starts a comment.
absl::StatusOr<std::vector<std::string>> ReadTokens(const Path& file);

// 256 random bits, in hex.
absl::StatusOr<std::string> NewToken();

// One side's part in TLS. Any of it may be empty.
struct TlsFiles {
  bool empty() const { return authorities.empty() && certificate.empty() && key.empty(); }

  std::string authorities;  // That may vouch for the other side.
  std::string certificate;  // This side's own, and then any intermediate ones.
  std::string key;
};

// Turns paths into the PEM text that they hold. gRPC would only say that a handshake failed, so this checks each
// file, and that the key belongs to the certificate.
absl::StatusOr<TlsFiles> ReadTlsFiles(const TlsFiles& paths);

}  // namespace orrery
