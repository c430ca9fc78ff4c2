#include "base/command_line/completion.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery {
namespace {

// bash splits "--name=value" into three words, and the program expects the option just before its value.
constexpr std::string_view kBashScript = R"sh(_PROGRAM() {
  local word words=()
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do [[ $word == = ]] || words+=("$word"); done
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" COMPLETE "${words[@]}" "$2" 2>/dev/null | cut -f1)
}
complete -o default -F _PROGRAM PROGRAM
)sh";

constexpr std::string_view kZshScript = R"sh(#compdef PROGRAM
_PROGRAM() {
  local -a typed=("${(@)words[2,CURRENT]}")
  compset -P 1 '--*=' && typed[-1]=("${IPREFIX%=}" "$PREFIX")
  local -a found=(${(f)"$(${~words[1]} COMPLETE "${(@)typed}" 2>/dev/null)"})
  found=("${(@)${(@)found//:/\\:}/$'\t'/:}")
  if (( $#found )); then _describe PROGRAM found; else _files; fi
}
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi
)sh";

constexpr std::string_view kFishScript = R"sh(function __PROGRAM_candidates
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  set -l program (string replace -r '^~' $HOME -- $words[1])
  if string match -qr '^--[^=]+=' -- "$current"
    set -l parts (string split -m1 = -- $current)
    $program COMPLETE $words[2..] $parts[1] "$parts[2]" 2>/dev/null | string replace -r '^' -- "$parts[1]="
  else
    $program COMPLETE $words[2..] "$current" 2>/dev/null | string match -e ''
  end
end
complete -c PROGRAM -n '__PROGRAM_candidates >/dev/null' -f -a '(__PROGRAM_candidates)'
)sh";

}  // namespace

const HelpEntry* OptionWithValue(std::string_view word, std::span<const HelpEntry> entries) {
  for (const HelpEntry& entry : entries) {
    for (const std::string_view name : absl::StrSplit(entry.names, ',')) {
      if (name == word && !entry.value_name.empty()) return &entry;
    }
  }
  return nullptr;
}

std::string CompleteName(std::string_view start, std::span<const HelpEntry> entries) {
  std::string lines;
  for (const HelpEntry& entry : entries) {
    if (entry.section == "Arguments") lines += CompleteValue(start, entry);
    if (!start.starts_with('-') && entry.section != "Commands") continue;
    for (const std::string_view name : absl::StrSplit(entry.names, ',')) {
      if (name.starts_with(start)) absl::StrAppend(&lines, name, "\t", entry.text, "\n");
    }
  }
  return lines;
}

std::string CompleteValue(std::string_view start, const HelpEntry& option) {
  const bool named = option.choices.empty();
  if (named && !absl::StrContains(option.value_name, '|')) return "";
  std::string lines;
  for (const std::string_view choice : absl::StrSplit(named ? option.value_name : option.choices, '|')) {
    const bool is_placeholder = named && choice != absl::AsciiStrToLower(choice);
    if (!is_placeholder && choice.starts_with(start)) absl::StrAppend(&lines, choice, "\n");
  }
  return lines;
}

absl::StatusOr<std::string> CompletionScript(std::string_view shell, std::string_view program) {
  for (const auto& [name, script] : {std::pair("bash", kBashScript), {"zsh", kZshScript}, {"fish", kFishScript}}) {
    if (absl::EqualsIgnoreCase(shell, name)) {
      return absl::StrReplaceAll(script, {{"PROGRAM", program}, {"COMPLETE", kCompleteWord}});
    }
  }
  return BadInput("there is no completion for ", Quoted(shell), "; the shells are bash, zsh and fish");
}

}  // namespace orrery
