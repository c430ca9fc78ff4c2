// Declares commands and their options. CLI11 does the parsing, out of sight because it is slow to compile.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/command_line/help.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace orrery {

// Takes one value from the command line. The parser puts the option's name before its error.
using Setter = std::function<absl::Status(const std::string& value)>;

// A program or one of its subcommands. A command's options are also accepted after its subcommands.
// `names` are separated by commas, as in "-o,--output". Whatever a setter refers to must outlive Run().
class Command {
 public:
  using Work = std::function<absl::Status()>;

  Command(const std::string& program, const std::string& summary, const std::string& example);
  ~Command();

  Command& Subcommand(const std::string& name, const std::string& summary, const std::string& example);

  // The heading in --help of the options declared from now on.
  void Section(std::string heading) { section_ = std::move(heading); }

  // An option without a value, though "--name=true" and "--name=false" work too.
  void Flag(const std::string& names, const std::string& help, std::function<void(bool)> set);
  void Flag(const std::string& names, const std::string& help, bool& target);

  // `set` is called for each use, in order. If `value_name` says that it is a FILE, DIR, PATH, PREFIX or CONFIG, a
  // second use with another value is an error, since the first would be dropped.
  void Option(const std::string& names, const std::string& value_name, const std::string& help, Setter set);
  void Option(const std::string& names, const std::string& value_name, const std::string& help, std::string& target);

  // Lets the last option name several files.
  void Repeatable() { single_valued_.erase(entries_.back().names); }

  // Makes the last option take one value, which it shares with the option called `names`.
  void OneValueWith(const std::string& names) { single_valued_[entries_.back().names] = names; }

  enum class Count { kOne, kOptional, kOneOrMore, kAny };
  void Argument(const std::string& name, Count count, const std::string& help, Setter set);

  // What completion offers for the last option or argument, as in "a|b".
  void Choices(std::string choices) { entries_.back().choices = std::move(choices); }

  void Version(const std::string& text);

  // Lets `accept` take a word that nothing else does; if it returns false, the word is an error as usual.
  void Unknown(std::function<bool(const std::string& word)> accept) { accept_unknown_ = std::move(accept); }

  // What the command does. A command without an action needs a subcommand.
  void Action(Work action) { action_ = std::move(action); }

  // Runs the setters, and returns the chosen command's action or one that prints help. Wrong usage is
  // kInvalidArgument. If the first argument is kCompleteWord, the action prints what the last one could become.
  // The sole argument "__reference" prints the help of all commands as Markdown.
  absl::StatusOr<Work> Parse(int argc, const char* const* argv);

  // Parses, and does the work.
  absl::Status Run(int argc, const char* const* argv);

  // Runs only the setters, for words such as "--tp=8", "--tp" "8" and "--spray". It is quick, and may be called again.
  absl::Status Apply(std::span<const std::string> words);

  // Whether this command or one below it declares an option such as "--tp".
  bool HasOption(std::string_view name) const;

 private:
  struct Declared {
    bool is_flag;
    std::function<bool(const std::vector<std::string>&)> take;
  };

  void Register(const std::string& names, const Declared& option);
  Command(CLI::App& app, Command& parent, const std::string& summary, const std::string& example);
  std::function<bool(const std::vector<std::string>&)> Callback(const std::string& names, Setter set);
  absl::Status RefuseSecondValue(const std::string& names, const std::string& value);
  Command& Root() { return parent_ != nullptr ? parent_->Root() : *this; }
  Command& Chosen();
  std::string Path() const;
  std::vector<HelpEntry> Entries() const;
  std::string Usage() const;
  std::string Help() const;
  std::string Reference() const;
  std::string Complete(std::span<const char* const> words) const;
  absl::Status CheckUnknown(const std::vector<std::string>& words) const;
  absl::Status WrongUsage(const std::string& message) const;

  std::unique_ptr<CLI::App> owned_app_;
  CLI::App& app_;
  Command* parent_ = nullptr;
  std::string summary_;
  std::string example_;
  std::string arguments_;
  std::string section_ = "Options";
  std::vector<HelpEntry> entries_;
  std::map<std::string, std::string> single_valued_;  // by option, its key in first_values_
  std::map<std::string, std::string> first_values_;
  std::map<std::string, Declared, std::less<>> declared_;  // by each name
  std::function<bool(const std::string&)> accept_unknown_;
  std::vector<std::unique_ptr<Command>> subcommands_;
  Work action_;
  absl::Status first_error_;
};

// 0 for success, 2 for wrong input or usage, 130 for a cancellation and 1 for the rest.
int ExitStatus(const absl::Status& status);

}  // namespace orrery
