#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "base/os/sha256.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_table.h"
#include "client/cli/print/terminal.h"
#include "google/protobuf/util/json_util.h"
#include "orrery/v1/calibrations.pb.h"

namespace orrery::cli {
namespace {

struct CalibrationOptions {
  std::vector<std::string> arguments;
  std::string output;
  std::string name;
  bool replace = false;
  bool csv = false;
};

std::string Created(const v1::Calibration& calibration) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(calibration.create_time().seconds()),
                          absl::LocalTimeZone());
}

// Those in `names`, or all if there are none.
absl::StatusOr<v1::CalibrationFile> Fetch(Session& session, const std::vector<std::string>& names) {
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  if (names.empty()) return client->ListCalibrations();
  v1::CalibrationFile file;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(*file.add_calibrations(), client->GetCalibration(name));
  }
  return file;
}

absl::Status ListCalibrations(Session& session, const CalibrationOptions&) {
  constexpr size_t kLongestInput = 60;
  ASSIGN_OR_RETURN(const v1::CalibrationFile all, Fetch(session, {}));
  std::vector<std::vector<std::string>> rows = {{"name", "kind", "created", "made from"}};
  for (const v1::Calibration& calibration : all.calibrations()) {
    std::string inputs = calibration.inputs().empty() ? "" : Abridged(calibration.inputs(0).name(), kLongestInput);
    if (calibration.inputs_size() > 1) absl::StrAppend(&inputs, " and ", calibration.inputs_size() - 1, " more");
    rows.push_back({calibration.name(), KindOf(calibration), Created(calibration), inputs});
  }
  return session.Show(all, rows.size() == 1 ? "There are no calibrations.\n" : Table("llll", rows));
}

absl::Status Show(Session& session, const CalibrationOptions& options) {
  constexpr int kMostInputs = 8;
  ASSIGN_OR_RETURN(const v1::CalibrationFile file, Fetch(session, options.arguments));
  const v1::Calibration& calibration = file.calibrations(0);
  std::vector<std::vector<std::string>> inputs;
  for (int i = 0; i < std::min(calibration.inputs_size(), kMostInputs); ++i) {
    inputs.push_back({calibration.inputs(i).name(), calibration.inputs(i).sha256()});
  }
  if (const int hidden = calibration.inputs_size() - kMostInputs; hidden > 0) {
    inputs.push_back({absl::StrCat("and ", hidden, " more; --json has all")});
  }
  return session.Show(calibration, absl::StrCat(calibration.name(), ": a ", KindOf(calibration), " calibration of ",
                                                Created(calibration), "\n\n", Summary(calibration),
                                                inputs.empty() ? "" : "\nMade from (SHA-256)\n", Table("ll", inputs)));
}

absl::Status DeleteCalibration(Session& session, const CalibrationOptions& options) {
  // A mistyped name is found before anything is removed.
  std::vector<std::string> names = options.arguments;
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  for (const std::string& name : names) {
    if (const absl::Status found = client->GetCalibration(name).status(); absl::IsNotFound(found)) return found;
  }
  for (const std::string& name : names) RETURN_IF_ERROR(client->DeleteCalibration(name));
  return session.Show(v1::DeleteCalibrationResponse(),
                      absl::StrCat("Deleted ", Counted(names.size(), "calibration"), ".\n"));
}

absl::Status ExportCsv(Session& session, const v1::CalibrationFile& file, const std::string& output) {
  v1::RunTable table;
  for (const v1::Calibration& calibration : file.calibrations()) {
    if (calibration.has_table() || calibration.has_step()) {
      MergeRunTable(calibration.has_table() ? calibration.table() : calibration.step().metrics(), table);
    } else {
      Say("note", absl::StrCat(calibration.name(), " is left out: a ", KindOf(calibration), " calibration has no row"));
    }
  }
  if (table.columns().empty()) return BadInput("only step calibrations and imported tables can be exported as CSV");
  if (!output.empty()) {
    RETURN_IF_ERROR(WriteFile(output, WriteRunTable(table)));
    return session.Show(table, absl::StrCat("Wrote ", Counted(table.rows_size(), "row"), " to ", output, "\n"));
  }
  if (session.prints_json()) return session.Show(table, "");
  Print(WriteRunTable(table));
  return absl::OkStatus();
}

absl::Status ExportCalibration(Session& session, const CalibrationOptions& options) {
  ASSIGN_OR_RETURN(v1::CalibrationFile file, Fetch(session, options.arguments));
  if (options.csv || absl::EndsWithIgnoreCase(options.output, ".csv")) return ExportCsv(session, file, options.output);
  if (!FindUnknownField(file).empty()) {
    return absl::UnimplementedError("a calibration is from a newer Orrery, and this one would export only part of it");
  }
  google::protobuf::util::JsonPrintOptions format;
  format.add_whitespace = true;
  format.preserve_proto_field_names = true;
  std::string json;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(file, &json, format));
  if (options.output.empty()) return session.Show(file, json);
  RETURN_IF_ERROR(WriteFile(options.output, json));
  return session.Show(
      file, absl::StrCat("Wrote ", Counted(file.calibrations_size(), "calibration"), " to ", options.output, "\n"));
}

// What `export` writes, or the one record of `show --json`.
absl::StatusOr<v1::CalibrationFile> ParseExport(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  v1::CalibrationFile file;
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(text, &file);
  if (parsed.ok()) return file;
  file.Clear();
  if (google::protobuf::util::JsonStringToMessage(text, file.add_calibrations()).ok()) return file;
  std::string cause(parsed.message());
  absl::RemoveExtraAsciiWhitespace(&cause);
  return BadInput("is not an export of calibrations: ", cause);
}

// A calibration_all.csv becomes one record.
absl::StatusOr<v1::CalibrationFile> ParseCsv(const Path& path, std::string_view bytes, std::string name) {
  if (name.empty()) {
    name = path.stem();
    std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  }
  v1::CalibrationFile file;
  v1::Calibration& record = *file.add_calibrations();
  record.set_name(ToValidUtf8(name));
  std::vector<std::string> notes;
  ASSIGN_OR_RETURN(*record.mutable_table(), ParseRunTable(path.native(), bytes, notes));
  for (const std::string& note : notes) Say("note", note);
  v1::CalibrationInput& input = *record.add_inputs();
  input.set_name(ToValidUtf8(path.native()));
  input.set_sha256(Sha256::Of(bytes));
  return file;
}

absl::Status ImportCalibration(Session& session, const CalibrationOptions& options) {
  const std::string& path = options.arguments.front();
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(path));
  const std::string text = DecodeText(bytes.view()).value_or("");
  const bool csv = !absl::StripLeadingAsciiWhitespace(text).starts_with('{') &&
                   (absl::EndsWithIgnoreCase(path, ".csv") || absl::StrContainsIgnoreCase(text, "alpha_us"));
  if (!csv && !options.name.empty()) return BadInput("--name is for a CSV file; an export has its own names");
  ASSIGN_OR_RETURN(const v1::CalibrationFile file,
                   csv ? ParseCsv(path, bytes.view(), options.name) : At(path, ParseExport(bytes.view())));
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  RETURN_IF_ERROR(At(path, client->ImportCalibrations(file, options.replace)));
  return session.Show(file, absl::StrCat("Imported ", Counted(file.calibrations_size(), "calibration"), ".\n"));
}

}  // namespace

void AddCalibrationCommand(Command& program, Session& session) {
  Command& calibration = program.Subcommand("calibration", "List, show, delete, export and import stored calibrations",
                                            "orrery calibration list\norrery calibration export -o all.json");
  const auto options = std::make_shared<CalibrationOptions>();
  const auto add = [&](const char* name, const char* summary, const char* example,
                       absl::Status (*action)(Session&, const CalibrationOptions&)) -> Command& {
    Command& command = calibration.Subcommand(name, summary, absl::StrCat("orrery calibration ", example));
    command.Action([&session, options, action] {
      RETURN_IF_ERROR(session.RefuseDetach());
      return action(session, *options);
    });
    return command;
  };
  const Setter add_argument = [options](const std::string& value) {
    options->arguments.push_back(value);
    return absl::OkStatus();
  };

  add("list", "List them by name", "list", ListCalibrations);
  add("show", "Show what one holds and what it was made from", "show gpt", Show)
      .Argument("NAME", Command::Count::kOne, "The calibration", add_argument);
  add("delete", "Remove calibrations", "delete gpt bert", DeleteCalibration)
      .Argument("NAME", Command::Count::kOneOrMore, "The calibrations", add_argument);
  Command& exporter = add("export", "Write one or all as JSON or CSV", "export gpt -o gpt.json", ExportCalibration);
  exporter.Argument("NAME", Command::Count::kOptional, "The calibration [all]", add_argument);
  exporter.Option("-o,--output", "FILE", "Where to write [stdout]", options->output);
  exporter.Flag("--csv", "Write the rows of calibration_all.csv, as a FILE that ends in .csv does", options->csv);
  Command& importer =
      add("import", "Store all of an exported file, or none of it", "import gpt.json", ImportCalibration);
  importer.Argument("FILE", Command::Count::kOne, "What `export` wrote, or a calibration_all.csv", add_argument);
  importer.Option("--name", "NAME", "The name for a CSV file's table [the file's]", options->name);
  importer.Flag("--replace", "Replace different records of the same names", options->replace);
}

const CommandRow kCalibrationCommand(110, AddCalibrationCommand);

}  // namespace orrery::cli
