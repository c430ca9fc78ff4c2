#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace orrery {

// What a result's `warnings` list will hold, in order and without repeats. Not thread-safe.
class Warnings {
 public:
  template <typename... Pieces>
  void Add(const Pieces&... pieces) {
    std::string text = ToValidUtf8(absl::StrCat(pieces...));
    if (std::ranges::find(list_, text) == list_.end()) list_.push_back(std::move(text));
  }

  void AddAll(const std::vector<std::string>& notes) {
    for (const std::string& note : notes) Add(note);
  }

  template <typename Result>
  void CopyTo(Result& result) const {
    for (const std::string& warning : list_) result.add_warnings(warning);
  }

  const std::vector<std::string>& list() const { return list_; }

 private:
  std::vector<std::string> list_;
};

}  // namespace orrery
