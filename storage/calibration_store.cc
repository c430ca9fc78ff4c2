#include "storage/calibration_store.h"

#include <algorithm>
#include <ctime>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "google/protobuf/util/message_differencer.h"
#include "orrery/store/v1/records.pb.h"

namespace orrery::storage {
namespace {

using store::v1::CalibrationRecord;

constexpr std::string_view kCalibrations = "calibration/";
constexpr size_t kLongestName = 128;

std::string Key(std::string_view name) { return absl::StrCat(kCalibrations, name); }

absl::Status CheckName(std::string_view name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; };
  if (!name.empty() && name.size() <= kLongestName && absl::ascii_isalnum(name[0]) &&
      std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return BadInput(Quoted(name), " cannot name a calibration: a name has 1 to ", kLongestName,
                  " letters, digits, dots, hyphens and underscores, and starts with a letter or a digit");
}

absl::Status CheckRecord(v1::Calibration& calibration) {
  // The range of a Timestamp: the years 1 to 9999.
  constexpr int64_t kFirstSecond = -62'135'596'800;
  constexpr int64_t kLastSecond = 253'402'300'799;
  RETURN_IF_ERROR(CheckName(calibration.name()));
  const std::string label = absl::StrCat("the calibration ", Quoted(calibration.name()));
  if (!FindUnknownField(calibration).empty()) return absl::UnimplementedError(label + " needs a newer server");
  if (KindOf(calibration).empty()) return BadInput(label, " holds nothing");
  if (const auto& time = calibration.create_time();
      time.seconds() < kFirstSecond || time.seconds() > kLastSecond || time.nanos() < 0 || time.nanos() > 999'999'999) {
    return BadInput(label, " has an impossible create_time");
  }
  if (std::cmp_greater(calibration.ByteSizeLong(), kLargestCalibration)) {
    return OverLimit(label, " is larger than ", FormatBytes(kLargestCalibration));
  }
  return absl::OkStatus();
}

absl::Status InUse(std::string_view name) {
  return absl::AlreadyExistsError(
      absl::StrCat("there is already a calibration ", Quoted(name), "; choose another name, or add `replace`"));
}

absl::Status NoSuchCalibration(std::string_view name) {
  return absl::NotFoundError(absl::StrCat("there is no calibration ", Quoted(name), "; see `orrery calibration list`"));
}

}  // namespace

absl::StatusOr<std::optional<CalibrationRecord>> CalibrationStore::Find(std::string_view name) const {
  ASSIGN_OR_RETURN(const std::optional<std::string> value, database_.Get(Key(name)));
  if (!value) return std::nullopt;
  return ParseRecord<CalibrationRecord>(Key(name), *value);
}

absl::Status CalibrationStore::CheckTarget(std::string_view name, bool replace) const {
  RETURN_IF_ERROR(CheckName(name));
  ASSIGN_OR_RETURN(const std::optional<std::string> value, database_.Get(Key(name)));
  return value && !replace ? InUse(name) : absl::OkStatus();
}

absl::Status CalibrationStore::Put(std::vector<v1::Calibration>& calibrations, bool replace, std::string_view job_id) {
  const std::scoped_lock lock(changing_);
  std::set<std::string_view> names;
  std::vector<Database::Change> changes;
  for (v1::Calibration& calibration : calibrations) {
    RETURN_IF_ERROR(CheckRecord(calibration));
    const std::string& name = calibration.name();
    if (!names.insert(name).second) return BadInput("two calibrations are named ", Quoted(name));
    std::optional<CalibrationRecord> stored;
    if (!replace) {
      ASSIGN_OR_RETURN(stored, Find(name));
    }
    if (stored && (job_id.empty() || stored->job_id() != job_id)) {
      if (!calibration.has_create_time()) *calibration.mutable_create_time() = stored->calibration().create_time();
      if (!google::protobuf::util::MessageDifferencer::Equals(stored->calibration(), calibration)) return InUse(name);
    }
    if (!calibration.has_create_time()) calibration.mutable_create_time()->set_seconds(std::time(nullptr));
    CalibrationRecord record;
    *record.mutable_calibration() = calibration;
    record.set_job_id(job_id);
    changes.push_back({Key(name), record.SerializeAsString()});
  }
  RETURN_IF_ERROR(database_.Write(changes));
  return database_.Sync();
}

absl::StatusOr<v1::Calibration> CalibrationStore::Get(std::string_view name) const {
  ASSIGN_OR_RETURN(const std::optional<CalibrationRecord> record, Find(name));
  if (!record) return NoSuchCalibration(name);
  return record->calibration();
}

absl::StatusOr<CalibrationStore::Page> CalibrationStore::List(std::string_view after) const {
  Page page;
  Bytes size = 0;
  absl::Status damage;
  RETURN_IF_ERROR(database_.Scan(kCalibrations, [&](std::string_view key, std::string_view value) {
    if (key.substr(kCalibrations.size()) <= after) return true;
    size += std::ssize(value);
    page.more = !page.calibrations.empty() && size > kLargestCalibration;
    if (page.more) return false;
    const absl::StatusOr<CalibrationRecord> record = ParseRecord<CalibrationRecord>(key, value);
    damage = record.status();
    if (record.ok()) page.calibrations.push_back(record->calibration());
    return record.ok();
  }));
  RETURN_IF_ERROR(damage);
  return page;
}

absl::Status CalibrationStore::Delete(std::string_view name) {
  const std::scoped_lock lock(changing_);
  ASSIGN_OR_RETURN(const std::optional<std::string> value, database_.Get(Key(name)));
  if (!value) return NoSuchCalibration(name);
  RETURN_IF_ERROR(database_.Write({{Key(name)}}));
  return database_.Sync();
}

}  // namespace orrery::storage
