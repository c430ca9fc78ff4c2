#include "client/manifest.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_name.h"
#include "base/units.h"
#include "base/wire/messages.h"
#include "base/wire/planning_figures.h"
#include "client/local_files.h"
#include "orrery/v1/gnn.pb.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::client {
namespace {

constexpr uint64_t kLargestConfiguration = 4 * kMiB;

// Messages hold only UTF-8, so the server knows any other name by its repaired form.
Path OnDisk(const Path& path) {
  Path found;
  for (const Path& part : path) {
    std::string name = part;
    if (absl::StrContains(name, "\uFFFD")) {
      for (const std::string& raw : ListFolder(found.empty() ? "." : found).value_or(std::vector<std::string>())) {
        if (ToValidUtf8(raw) == part.native()) name = raw;
      }
    }
    found /= name;
  }
  return found;
}

bool HasWord(std::string_view text, std::string_view word) {
  const auto goes_on = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.'; };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || !goes_on(text[at - 1])) && (end == text.size() || !goes_on(text[end]))) return true;
  }
  return false;
}

// A path in a sweep's command may be made of its values.
void AddSweptWords(const v1::SweepRequest& sweep, std::string& mentions) {
  for (const std::string& word : sweep.command()) {
    std::vector<std::string> forms = {word};
    for (const v1::SweepAxis& axis : sweep.vary()) {
      const std::string placeholder = absl::StrCat("{", axis.name(), "}");
      if (!absl::StrContains(word, placeholder) || forms.size() * axis.values_size() > kMostSweepPoints) continue;
      for (const std::string& form : std::exchange(forms, {})) {
        for (const std::string& value : axis.values())
          forms.push_back(absl::StrReplaceAll(form, {{placeholder, value}}));
      }
    }
    for (const std::string& form : forms) absl::StrAppend(&mentions, form, "\n");
  }
}

}  // namespace

ManifestBuilder::ManifestBuilder(const google::protobuf::Message& request, std::optional<uint64_t> in_place_from)
    : in_place_from_(in_place_from) {
  for (const std::string& text : TextsIn(request)) absl::StrAppend(&mentions_, text, "\n");
  for (const v1::SweepRequest* sweep : PartsOf<v1::SweepRequest>(request)) AddSweptWords(*sweep, mentions_);
  // It lies beside an OGB folder that is given as its raw/.
  if (!PartsOf<v1::GnnImportRequest>(request).empty()) mentions_ += "split\n";
  for (const v1::InputFile* file : PartsOf<v1::InputFile>(request)) {
    if (!file->has_content()) unquoted_.emplace_back(file->name());
    if (file->content().size() <= kLargestConfiguration) mentions_ += DecodeText(file->content()).value_or("") + "\n";
  }
}

absl::Status ManifestBuilder::CheckMentioned(const Path& path) {
  const Path normal = path.lexically_normal();
  const bool is_default = normal.native().starts_with("configs/astra-sim/") || normal == kDefaultTraceFolder;
  const auto is_mentioned = [&] {
    const auto is_open = [&](const Path& part) {
      return !part.native().starts_with('.') || part == ".." || part == "." || HasWord(mentions_, part.native());
    };
    const Path name = path.has_filename() ? path.filename() : path.parent_path().filename();
    // Without a listing, only the first file shows that a prefix is one.
    const std::string stem = name.native().substr(0, name.native().rfind(".0.et"));
    return std::ranges::all_of(path, is_open) && !stem.empty() && HasWord(mentions_, stem);
  };
  if (is_default || listed_.contains(normal) || is_mentioned()) return absl::OkStatus();
  for (const Path& sent : std::exchange(unquoted_, {})) {
    if (!IsFile(sent) || SizeOfFile(sent).value_or(0) > kLargestConfiguration) continue;
    mentions_ += DecodeText(SharedBytes::Read(sent).value_or(SharedBytes()).view()).value_or("") + "\n";
  }
  if (is_mentioned()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("the server asks for ", Quoted(path.native()), ", which neither the request nor its files name"));
}

void ManifestBuilder::Add(const Path& path, v1::Manifest& manifest) {
  std::error_code absent;
  const std::string name = ToValidUtf8(path.native());
  const bool hidden = path.filename().native().starts_with('.') && !HasWord(mentions_, path.filename().native());
  if (hidden || !exists(symlink_status(path, absent)) || !listed_.insert(Path(name).lexically_normal()).second) return;
  IsFolder(path) ? manifest.add_folders(name) : manifest.add_files()->set_name(name);
}

void ManifestBuilder::List(const Path& folder, const std::string& start, v1::Manifest& manifest) {
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder.empty() ? "." : folder);
  if (!names.ok()) {
    v1::UnreadablePath& failure = *manifest.add_unreadable();
    failure.set_path(ToValidUtf8(folder.native()));
    return failure.set_error(ToValidUtf8(names.status().message()));
  }
  for (const std::string& name : *names) {
    if (name.starts_with(start)) Add(folder / name, manifest);
  }
}

absl::Status ManifestBuilder::Search(const std::string& path, v1::Manifest& manifest) {
  RETURN_IF_ERROR(CheckMentioned(path));
  manifest.add_searched(path);
  const Path found = OnDisk(path);
  Add(found, manifest);
  if (IsFolder(found)) List(found, "", manifest);
  if (found.has_filename() && IsFolder(found.parent_path() / "."))
    List(found.parent_path(), found.filename().native() + ".", manifest);
  return absl::OkStatus();
}

absl::Status ManifestBuilder::Read(const std::string& path, v1::Manifest& manifest) {
  RETURN_IF_ERROR(CheckMentioned(path));
  const Path found = OnDisk(path);
  if (access(found.c_str(), R_OK) != 0 || IsFolder(found)) {
    v1::UnreadablePath& failure = *manifest.add_unreadable();
    failure.set_path(path);
    failure.set_error(ToValidUtf8(SharedBytes::Read(found).status().message()));
    return absl::OkStatus();
  }
  v1::InputFile& file = *manifest.add_files() = LocalFile(found);
  if (in_place_from_) LeaveInPlace(file, *in_place_from_);
  unquoted_.push_back(found);
  return absl::OkStatus();
}

}  // namespace orrery::client
