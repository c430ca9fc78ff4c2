// Where a .npy file's bytes come from: the file itself, or a member of a .npz archive, which is never unpacked to disk.
#include <fcntl.h>
#include <sys/stat.h>
#include <zip.h>

#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/input/gzip.h"
#include "base/text.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/table_forms.h"

namespace orrery::gnn {
namespace {

constexpr Bytes kLeastReadAhead = 64 * kKiB;
constexpr int kBatchesAhead = 16;

// Each run unpacks all that lies before it.
constexpr int64_t kMostPackedRuns = 16;

class ArchiveMember {
 public:
  using Archive = std::unique_ptr<zip_t, decltype([](zip_t* archive) { zip_discard(archive); })>;

  ArchiveMember(std::string name, Archive archive, zip_uint64_t index, Bytes size)
      : name_(std::move(name)), archive_(std::move(archive)), index_(index), size_(size) {}

  absl::Status Read(int64_t run, Bytes offset, char* buffer, Bytes count) {
    if (run >= kMostPackedRuns) {
      return BadInput(name_, " holds a wide array in column order; save numpy.ascontiguousarray() of it");
    }
    Cursor& cursor = cursors_[run];
    if (!cursor.file || offset < cursor.offset) cursor = {File(zip_fopen_index(archive_.get(), index_, 0))};
    if (!cursor.file) return BadInput(name_, ": ", zip_strerror(archive_.get()));
    for (std::vector<char> skipped; cursor.offset < offset;) {
      skipped.resize(std::min<Bytes>(kSourcePiece, offset - cursor.offset));
      RETURN_IF_ERROR(Take(cursor, skipped.data(), std::ssize(skipped)));
    }
    RETURN_IF_ERROR(Take(cursor, buffer, count));
    // The checksum is compared when a read meets the end.
    if (char more = 0; cursor.offset == size_ && zip_fread(cursor.file.get(), &more, 1) != 0) return Damaged(cursor);
    return absl::OkStatus();
  }

 private:
  using File = std::unique_ptr<zip_file_t, decltype([](zip_file_t* file) { zip_fclose(file); })>;
  struct Cursor {
    File file;
    Bytes offset = 0;
  };

  absl::Status Damaged(const Cursor& cursor) const {
    return BadInput(name_, " is truncated or damaged: ", zip_file_strerror(cursor.file.get()));
  }

  absl::Status Take(Cursor& cursor, char* buffer, Bytes count) const {
    if (zip_fread(cursor.file.get(), buffer, count) != count) return Damaged(cursor);
    cursor.offset += count;
    return absl::OkStatus();
  }

  std::string name_;
  Archive archive_;
  zip_uint64_t index_;
  Bytes size_;
  std::map<int64_t, Cursor> cursors_;
};

absl::StatusOr<zip_uint64_t> FindArray(const std::string& name, zip_t* archive, std::span<const std::string> wanted) {
  std::map<std::string, zip_uint64_t> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    std::string_view member = absl::NullSafeStringView(zip_get_name(archive, index, 0));
    if (member.ends_with("data.pkl")) {
      return BadInput(name, " is a file of torch.save, which is not supported; save each tensor with numpy.save, ",
                      "or give the Data object to the Python client's import_graph()");
    }
    if (member.starts_with("xl/"))
      return BadInput(name, " is an Excel workbook, which is not supported; save it as CSV");
    if (absl::ConsumeSuffix(&member, ".npy")) arrays.emplace(member, index);
  }
  if (arrays.empty()) return BadInput(name, " is a zip archive, which is not supported; unpack it first");
  if (arrays.contains("format") && arrays.contains("shape")) {
    return BadInput(name, " is a SciPy sparse matrix, which is not supported; save the row and col of its tocoo() as ",
                    "edges, or its toarray() as features");
  }
  for (const std::string& array : wanted) {
    if (arrays.contains(array)) return arrays[array];
  }
  if (arrays.size() == 1) return arrays.begin()->second;
  const auto quote_name = [](std::string* out, const auto& array) { out->append(Quoted(array.first)); };
  return BadInput(name, " holds the arrays ", absl::StrJoin(arrays, ", ", quote_name), "; save the one that is meant ",
                  "alone", wanted.empty() ? "" : ", or call it ", absl::StrJoin(wanted, " or "));
}

}  // namespace

absl::StatusOr<NpyBytes> NpyBytesOfFile(const std::string& name, UniqueFd file) {
  struct stat facts = {};
  if (fstat(file.get(), &facts) != 0) return SystemError("read", name);
  const auto shared = std::make_shared<UniqueFd>(std::move(file));
  return NpyBytes{facts.st_size, [name, shared](int64_t, Bytes offset, char* buffer, Bytes count) {
                    // The kernel's own read-ahead follows only one run of a file.
                    if (count >= kLeastReadAhead) {
                      posix_fadvise(shared->get(), offset + kBatchesAhead * count, count, POSIX_FADV_WILLNEED);
                    }
                    return ReadExactly(shared->get(), offset, buffer, count, name);
                  }};
}

absl::StatusOr<NpyBytes> NpyBytesInArchive(const std::string& name, UniqueFd file,
                                           std::span<const std::string> arrays) {
  struct stat facts = {};
  if (fstat(file.get(), &facts) != 0) return SystemError("read", name);
  ArchiveMember::Archive archive(zip_open(absl::StrCat("/proc/self/fd/", file.get()).c_str(), ZIP_RDONLY, nullptr));
  if (!archive) return BadInput(name, " is a zip archive that is truncated or damaged");
  ASSIGN_OR_RETURN(const zip_uint64_t index, FindArray(name, archive.get(), arrays));
  zip_stat_t member;
  if (zip_stat_index(archive.get(), index, 0, &member) != 0) return BadInput(name, ": ", zip_strerror(archive.get()));
  if (const UnpackLimit limit = UnpackLimit::Ratio(kHighestUnpackRatio, facts.st_size);
      std::cmp_greater(member.size, limit.bytes)) {
    return OverLimit(name, ": unpacks to more than ", limit.text, "; unpack it first");
  }
  const auto size = static_cast<Bytes>(member.size);
  return NpyBytes{size, std::bind_front(&ArchiveMember::Read,
                                        std::make_shared<ArchiveMember>(name, std::move(archive), index, size))};
}

}  // namespace orrery::gnn
