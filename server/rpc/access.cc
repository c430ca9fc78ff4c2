#include "server/rpc/access.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/os/sha256.h"
#include "base/status.h"

namespace orrery::server {

absl::StatusOr<Access> Access::Load(const std::string& token_file, const TlsFiles& tls_paths) {
  Access access;
  ASSIGN_OR_RETURN(access.tls_, ReadTlsFiles(tls_paths));
  if (access.needs_certificate() && !access.encrypts())
    return BadInput("--tls-client-ca needs --tls-cert and --tls-key");
  if (token_file.empty()) return access;
  ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(token_file));
  for (const std::string& token : tokens) access.AddToken(token);
  return access;
}

void Access::AddToken(std::string_view token) { token_hashes_.insert(Sha256::Of(token)); }

absl::Status Access::Admit(std::string_view authorization) const {
  if (!needs_token()) return absl::OkStatus();
  const std::string_view scheme = kBearerScheme;
  if (!absl::StartsWithIgnoreCase(authorization, scheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token: give --token-file, or the metadata \"authorization: Bearer TOKEN\"");
  }
  const std::string_view token = absl::StripAsciiWhitespace(authorization.substr(scheme.size()));
  if (token_hashes_.contains(Sha256::Of(token))) return absl::OkStatus();
  return absl::UnauthenticatedError("the token is not one of this server's");
}

std::string Access::Weakness() const {
  if (!needs_token() && !needs_certificate()) return "whoever can connect can run, read and delete every job";
  return encrypts() ? "" : "tokens and data travel in clear; add --tls-cert and --tls-key";
}

}  // namespace orrery::server
