// The text of --help, and hints for a word that was mistyped.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace orrery {

// A subcommand, an argument or an option.
struct HelpEntry {
  std::string section;
  std::string names;  // Separated by commas.
  std::string value_name;
  std::string text;
  std::string choices;  // For completion, between bars, where `value_name` does not list them.
};

// Two columns under each section's heading, wrapped to 100 characters. Sections come in order of first use.
std::string FormatSections(std::span<const HelpEntry> entries);

// The name that `word` most likely stands for: one that it starts, or that is a slip or two away. Empty if none.
std::string ClosestName(std::string_view word, std::span<const HelpEntry> entries);

}  // namespace orrery
