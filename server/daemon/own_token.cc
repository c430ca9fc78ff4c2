#include "server/daemon/own_token.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/os/credentials.h"
#include "base/status.h"
#include "server/log.h"

namespace orrery::server {
namespace {

absl::Status CreateTokenFile(const DataDir& dir) {
  ASSIGN_OR_RETURN(const std::string token, NewToken());
  const Path draft = dir.run() / "token.new";
  ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR));
  RETURN_IF_ERROR(WriteAll(file.get(), token + "\n", draft.native()));
  return CommitFile(file.get(), draft, dir.token());
}

absl::Status PublishToken(const Listener& listener, const std::string& token,
                          std::vector<std::unique_ptr<TokenRecord>>& records) {
  ASSIGN_OR_RETURN(const std::vector<HostPort> endpoints, listener.Endpoints());
  for (const HostPort& endpoint : endpoints) {
    ASSIGN_OR_RETURN(std::unique_ptr<TokenRecord> record, TokenRecord::Publish(endpoint, token));
    records.push_back(std::move(record));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<TokenRecord>>> MakeOwnTokens(const DataDir& dir, const Listener& listener,
                                                                        Access& access) {
  ASSIGN_OR_RETURN(const bool present, IsPresent(dir.token()));
  if (!present) RETURN_IF_ERROR(CreateTokenFile(dir));
  ASSIGN_OR_RETURN(const std::vector<std::string> lasting, ReadTokens(dir.token()));
  for (const std::string& token : lasting) access.AddToken(token);
  ASSIGN_OR_RETURN(const std::string passing, NewToken());
  access.AddToken(passing);

  std::vector<std::unique_ptr<TokenRecord>> records;
  const absl::Status published = PublishToken(listener, passing, records);
  if (!published.ok()) Log(absl::StrCat("cannot leave a token for this user's clients: ", published.message()));
  Log(absl::StrCat(published.ok() ? "this user's clients on this host find a token by themselves; others" : "clients",
                   " need --token-file ", dir.token().native()));
  return records;
}

}  // namespace orrery::server
