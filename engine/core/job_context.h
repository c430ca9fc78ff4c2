// All that an engine sees of the world. Its front door has the form
//
//   absl::StatusOr<v1::SomeResult> Run(const v1::SomeRequest&, const JobContext&);
//
// and is a pure function of the request: no globals, no clock, no file system.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/units.h"

namespace orrery {
namespace v1 {
class InputFile;
}

// The bytes of one input, valid as long as this object. A large file is mapped, not copied.
class FileContent {
 public:
  virtual ~FileContent() = default;
  virtual std::string_view bytes() const = 0;

  // Hints that the first `count` bytes will not be read again soon, so that a mapped file need not stay in memory.
  virtual void Release(size_t /*count*/) const {}
};

class StringContent final : public FileContent {
 public:
  explicit StringContent(std::string bytes) : bytes_(std::move(bytes)) {}
  std::string_view bytes() const override { return bytes_; }

 private:
  std::string bytes_;
};

// Thread-safe.
class FileSource {
 public:
  virtual ~FileSource() = default;
  virtual absl::StatusOr<std::unique_ptr<FileContent>> Open(const v1::InputFile& file) = 0;
};

// An artifact exists once Close() has succeeded.
class ArtifactWriter {
 public:
  virtual ~ArtifactWriter() = default;
  virtual absl::Status Append(std::string_view bytes) = 0;
  virtual absl::Status Close() = 0;
};

// Thread-safe.
class ArtifactSink {
 public:
  virtual ~ArtifactSink() = default;

  // `name` is a relative path, such as "out/timeline.json".
  virtual absl::StatusOr<std::unique_ptr<ArtifactWriter>> Create(std::string_view name) = 0;

  absl::Status Write(std::string_view name, std::string_view bytes);
};

struct JobContext {
  FileSource& files;
  ArtifactSink& artifacts;

  // An engine polls this, and returns kCancelled soon after a stop is requested.
  std::stop_token stop;

  // `fraction` runs from 0 to 1 within a stage. Cheap enough to call a thousand times a second.
  std::function<void(std::string_view stage, double fraction)> progress = [](std::string_view, double) {};

  // Tells the job's watchers how it will do its work, in one line.
  std::function<void(std::string_view plan)> announce = [](std::string_view) {};

  // How many threads the job may use. No result depends on it.
  int threads = 1;
};

// Far above any real configuration file or topology.
inline constexpr Bytes kLargestTextFile = 256 * kMiB;

// Opens a text input and passes it through DecodeText(). Errors name the file.
absl::StatusOr<std::string> ReadText(FileSource& files, const v1::InputFile& file);

}  // namespace orrery
