#include "base/command_line/command_line.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/command_line/completion.h"
#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery {
namespace {

constexpr std::string_view kReferenceWord = "__reference";

Command::Work Printing(std::string text) {
  return [text = std::move(text)] {
    std::fputs(text.c_str(), stdout);
    return absl::OkStatus();
  };
}

bool NamesPath(std::string_view value_name) {
  constexpr std::string_view kWords[] = {"FILE", "DIR", "PATH", "PREFIX", "CONFIG"};
  const std::vector<std::string_view> words = absl::StrSplit(value_name, '_');
  return std::ranges::find_first_of(words, kWords) != words.end();
}

}  // namespace

Command::Command(const std::string& program, const std::string& summary, const std::string& example)
    : owned_app_(std::make_unique<CLI::App>("", program)), app_(*owned_app_), summary_(summary), example_(example) {
  app_.fallthrough()->require_subcommand(0, 1);
  entries_.push_back({section_, "-h,--help", "", "Show this help"});
}

Command::Command(CLI::App& app, Command& parent, const std::string& summary, const std::string& example)
    : app_(app), parent_(&parent), summary_(summary), example_(example) {
  app_.fallthrough()->require_subcommand(0, 1);
}

Command::~Command() = default;

Command& Command::Subcommand(const std::string& name, const std::string& summary, const std::string& example) {
  return *subcommands_.emplace_back(new Command(*app_.add_subcommand(name), *this, summary, example));
}

void Command::Flag(const std::string& names, const std::string& help, std::function<void(bool)> set) {
  const CLI::callback_t take = Callback(names, Parsed(ParseOnOff, std::move(set)));
  app_.add_flag(names)->take_all()->each([take](const std::string& value) { take({value}); });
  Register(names, {true, take});
  entries_.push_back({section_, names, "", help});
}

void Command::Flag(const std::string& names, const std::string& help, bool& target) {
  Flag(names, help, [&target](bool value) { target = value; });
}

void Command::Option(const std::string& names, const std::string& value_name, const std::string& help, Setter set) {
  const CLI::callback_t take = Callback(names, std::move(set));
  app_.add_option(names, take, "")->take_all()->type_name(value_name);
  Register(names, {false, take});
  entries_.push_back({section_, names, value_name, help});
  if (NamesPath(value_name)) OneValueWith(names);
}

void Command::Register(const std::string& names, const Declared& option) {
  for (const std::string_view name : absl::StrSplit(names, ',')) declared_.emplace(name, option);
}

absl::Status Command::Apply(std::span<const std::string> words) {
  first_values_.clear();
  first_error_ = absl::OkStatus();
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const auto option = declared_.find(std::string_view(words[i]).substr(0, equals));
    if (option == declared_.end()) {
      RETURN_IF_ERROR(CheckUnknown({words[i]}));
    } else if (equals != std::string::npos || option->second.is_flag) {
      option->second.take({equals != std::string::npos ? words[i].substr(equals + 1) : "true"});
    } else if (++i < words.size()) {
      option->second.take({words[i]});
    } else {
      return WrongUsage(absl::StrCat(option->first, " needs a value"));
    }
  }
  return first_error_;
}

absl::Status Command::RefuseSecondValue(const std::string& names, const std::string& value) {
  const auto single = single_valued_.find(names);
  if (single == single_valued_.end()) return absl::OkStatus();
  const std::string& first = first_values_.try_emplace(single->second, value).first->second;
  if (first == value) return absl::OkStatus();
  return BadInput("takes one value, but is given both '", ToValidUtf8(first), "' and '", ToValidUtf8(value), "'");
}

void Command::Option(const std::string& names, const std::string& value_name, const std::string& help,
                     std::string& target) {
  Option(names, value_name, help, [&target](const std::string& value) {
    target = value;
    return value.empty() ? BadInput("the value is empty") : absl::OkStatus();
  });
}

void Command::Argument(const std::string& name, Count count, const std::string& help, Setter set) {
  const bool required = count == Count::kOne || count == Count::kOneOrMore;
  const bool many = count == Count::kOneOrMore || count == Count::kAny;
  CLI::Option* argument = app_.add_option(name, Callback(name, std::move(set)), "")->required(required);
  if (many) argument->expected(1, -1)->allow_extra_args();
  absl::StrAppend(&arguments_, " ", required ? name : "[" + name + "]", many ? "..." : "");
  entries_.push_back({"Arguments", name, "", help});
}

void Command::Version(const std::string& text) {
  app_.set_version_flag("--version", text);
  entries_.push_back({section_, "--version", "", "Show the version"});
}

// Errors wait until parsing is over, so that --help wins over a wrong value.
CLI::callback_t Command::Callback(const std::string& names, Setter set) {
  return [this, names, place = absl::StrReplaceAll(names, {{",", " or "}}),
          set = std::move(set)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      Root().first_error_.Update(At(place, RefuseSecondValue(names, value)));
      Root().first_error_.Update(At(place, set(value)));
    }
    return true;
  };
}

Command& Command::Chosen() {
  for (const std::unique_ptr<Command>& subcommand : subcommands_) {
    if (subcommand->app_.parsed()) return subcommand->Chosen();
  }
  return *this;
}

std::string Command::Path() const {
  return parent_ != nullptr ? absl::StrCat(parent_->Path(), " ", app_.get_name()) : app_.get_name();
}

std::vector<HelpEntry> Command::Entries() const {
  std::vector<HelpEntry> entries;
  entries.reserve(subcommands_.size());
  for (const std::unique_ptr<Command>& command : subcommands_) {
    entries.push_back({"Commands", command->app_.get_name(), "", command->summary_});
  }
  entries.insert(entries.end(), entries_.begin(), entries_.end());
  for (const Command* above = parent_; above != nullptr; above = above->parent_) {
    for (HelpEntry entry : above->entries_) {
      entry.section = absl::StrCat("Options of every `", above->Path(), "` command");
      entries.push_back(std::move(entry));
    }
  }
  return entries;
}

bool Command::HasOption(std::string_view name) const {
  return declared_.contains(name) ||
         std::ranges::any_of(subcommands_, [&](const auto& command) { return command->HasOption(name); });
}

std::string Command::Usage() const {
  return absl::StrCat(Path(),
                      subcommands_.empty() ? ""
                      : action_            ? " [COMMAND]"
                                           : " COMMAND",
                      arguments_, " [OPTIONS]");
}

std::string Command::Help() const {
  return absl::StrCat(summary_, "\n\nUsage: ", Usage(), "\n", FormatSections(Entries()), "\nExample:\n  ",
                      absl::StrReplaceAll(example_, {{"\n", "\n  "}}), "\n");
}

std::string Command::Reference() const {
  std::string text =
      absl::StrCat("\n## `", Path(), "`\n\n", summary_, "\n\n```text\nUsage: ", Usage(), "\n", FormatSections(entries_),
                   "\nExample:\n  ", absl::StrReplaceAll(example_, {{"\n", "\n  "}}), "\n```\n");
  for (const std::unique_ptr<Command>& command : subcommands_) text += command->Reference();
  return text;
}

std::string Command::Complete(std::span<const char* const> words) const {
  const std::vector<HelpEntry> entries = Entries();
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (const HelpEntry* option = OptionWithValue(words[i], entries)) {
      if (++i + 1 == words.size()) return CompleteValue(words[i], *option);
      continue;
    }
    for (const std::unique_ptr<Command>& command : subcommands_) {
      if (command->app_.get_name() == words[i]) return command->Complete(words.subspan(i + 1));
    }
  }
  return CompleteName(words.empty() ? "" : words.back(), entries);
}

absl::Status Command::WrongUsage(const std::string& message) const {
  return BadInput(message, "; see `", Path(), " --help`");
}

absl::Status Command::CheckUnknown(const std::vector<std::string>& words) const {
  for (const std::string& word : words) {
    if (accept_unknown_ && accept_unknown_(word)) continue;
    const std::string name = word.substr(0, word.find('='));
    const std::string problem = absl::StrCat(Path(), " does not take ", Quoted(word));
    for (const std::unique_ptr<Command>& command : subcommands_) {
      if (std::ranges::count(command->entries_, name, &HelpEntry::names) == 0) continue;
      return BadInput(problem, ", but `", command->Path(), "` does");
    }
    const std::string meant = ClosestName(name, Entries());
    return meant.empty() ? WrongUsage(problem) : BadInput(problem, "; did you mean ", meant, "?");
  }
  return absl::OkStatus();
}

absl::Status Command::Run(int argc, const char* const* argv) {
  ASSIGN_OR_RETURN(const Work work, Parse(argc, argv));
  return work();
}

absl::StatusOr<Command::Work> Command::Parse(int argc, const char* const* argv) {
  if (argc > 1 && argv[1] == kCompleteWord) return Printing(Complete({argv + 2, argv + argc}));
  if (argc == 2 && argv[1] == kReferenceWord) return Printing(Reference());
  try {
    app_.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Printing(Chosen().Help());
  } catch (const CLI::CallForVersion& version) {
    return Printing(absl::StrCat(version.what(), "\n"));
  } catch (const CLI::ExtrasError&) {
    // CLI11 looks for these last, when all setters have run.
    RETURN_IF_ERROR(Chosen().CheckUnknown(app_.remaining(true)));
  } catch (const CLI::ParseError& error) {
    return Chosen().WrongUsage(error.what());
  }
  RETURN_IF_ERROR(first_error_);
  const Command& chosen = Chosen();
  if (chosen.action_) return chosen.action_;
  const auto name = [](std::string* out, const auto& command) { *out += command->app_.get_name(); };
  return chosen.WrongUsage(
      absl::StrCat(chosen.Path(), " needs a command: ", absl::StrJoin(chosen.subcommands_, ", ", name)));
}

int ExitStatus(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kAlreadyExists:
      return 2;
    case absl::StatusCode::kCancelled:
      return 130;
    default:
      return 1;
  }
}

}  // namespace orrery
