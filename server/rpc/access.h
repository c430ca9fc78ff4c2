// Who may call a server.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/os/credentials.h"

namespace orrery::server {

// By default it admits everyone, without TLS.
class Access {
 public:
  // An empty `token_file` asks for no token. With authorities among `tls_paths`, every client needs a certificate.
  static absl::StatusOr<Access> Load(const std::string& token_file, const TlsFiles& tls_paths);

  void AddToken(std::string_view token);

  // Takes the value of a call's "authorization" metadata, which is empty if it has none.
  absl::Status Admit(std::string_view authorization) const;

  bool needs_token() const { return !token_hashes_.empty(); }
  bool needs_certificate() const { return !tls_.authorities.empty(); }
  bool encrypts() const { return !tls_.certificate.empty(); }
  const TlsFiles& tls() const { return tls_; }

  // What this leaves open on an address that other machines can reach; empty if nothing.
  std::string Weakness() const;

 private:
  // Comparing hashes takes a time that says nothing about a token.
  std::set<std::string> token_hashes_;
  TlsFiles tls_;
};

}  // namespace orrery::server
