#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/io/array.h"
#include "engine/gnn/io/precision.h"
#include "engine/gnn/io/table_forms.h"

namespace orrery::gnn {
namespace {

static_assert(std::endian::native == std::endian::little, "the stored formats are little-endian");

constexpr Bytes kLongestHeader = 64 * kKiB;
constexpr int kLongestString = 1024;

// Calls `use` with a value of the type that a code such as "f4" names; false if there is none.
template <typename Use>
bool WithType(std::string_view code, Use use) {
  const auto attempt = [&](std::string_view wanted, auto value) { return code == wanted && (use(value), true); };
  return attempt("f4", float{}) || attempt("f8", double{}) || attempt("f2", Float16{}) || attempt("i8", int64_t{}) ||
         attempt("i4", int32_t{}) || attempt("i2", int16_t{}) || attempt("i1", int8_t{}) || attempt("u8", uint64_t{}) ||
         attempt("u4", uint32_t{}) || attempt("u2", uint16_t{}) || attempt("u1", uint8_t{}) || attempt("b1", uint8_t{});
}

// The text of a value in the header's dict, without its quotes or brackets.
std::string_view Field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) return {};
  const std::string_view rest = absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
  if (rest.find_first_of("'\"(") != 0) return rest.substr(0, rest.find_first_of(",}"));
  return rest.substr(1, rest.find_first_of("'\")", 1) - 1);
}

class NpyTable final : public Table {
 public:
  NpyTable(Workspace& workspace, const std::string& name, NpyBytes bytes)
      : workspace_(workspace), bytes_(std::move(bytes)) {
    name_ = name;
  }

  absl::Status ReadHeader() {
    std::string head(std::min<Bytes>(bytes_.size, kLongestHeader), '\0');
    RETURN_IF_ERROR(bytes_.read(0, 0, head.data(), std::ssize(head)));
    const Bytes start = head.size() > 6 && head[6] == 1 ? 10 : 12;
    uint32_t length = 0;
    if (std::ssize(head) >= start) std::memcpy(&length, head.data() + 8, start - 8);
    data_start_ = start + length;
    if (!head.starts_with(kNpyMagic) || data_start_ > std::ssize(head))
      return BadInput(name_, " is truncated or damaged within its .npy header");
    const std::string_view header = std::string_view(head).substr(start, length);

    const std::string_view type = Field(header, "descr");
    code_ = type.substr(std::min<size_t>(1, type.size()));
    if (!TakeStringType() && !WithType(code_, [&](auto value) { unit_bytes_ = item_bytes_ = sizeof value; })) {
      return BadInput(name_, " holds values of type ", Quoted(type), "; it must hold integers or floats",
                      code_ == "O" ? ", or strings saved with astype(str)" : "");
    }
    big_endian_ = type[0] == '>';
    by_columns_ = Field(header, "fortran_order").starts_with("True");
    RETURN_IF_ERROR(TakeShape(Field(header, "shape")));

    const double promised = static_cast<double>(*rows_) * static_cast<double>(columns_) * item_bytes_;
    if (promised > static_cast<double>(bytes_.size - data_start_)) {
      return BadInput(name_, " is truncated: its shape (", Field(header, "shape"), ") needs ",
                      static_cast<uint64_t>(std::min(promised, 1e19)), " bytes of data, but it holds ",
                      bytes_.size - data_start_);
    }
    return absl::OkStatus();
  }

  void TransposeIfRows(int64_t count) override {
    if (*rows_ != count || !two_dimensions_) return;
    std::swap(*rows_, columns_);
    by_columns_ = !by_columns_;
    transposed_ = true;
  }

  bool IsTypedAsText(int /*column*/) const override { return code_.starts_with('U') || code_.starts_with('S'); }

  bool IsTypedAsFloat16() const override { return code_ == "f2"; }

  std::string Place(int64_t row) const override {
    return absl::StrCat(name_, transposed_ ? ": column " : ": row ", first_ + row);
  }

 private:
  absl::StatusOr<int64_t> ReadRows(int64_t most, const Targets& targets) override {
    first_ = next_;
    const int64_t count = std::min(most, *rows_ - first_);
    next_ += count;
    // Strings are padded to the longest, so a batch of them is taken in pieces.
    const int64_t piece = IsTypedAsText(0) ? CeilDiv(kMiB, columns_ * item_bytes_) : count;
    for (int64_t done = 0; done < count; done += piece) {
      const int64_t size = std::min(piece, count - done);
      RETURN_IF_ERROR(Load(first_ + done, size));
      absl::Status status;
      if (!WithType(code_, [&]<typename T>(T) { status = Convert<T>(size, targets); })) {
        status = ConvertStrings(done, size, targets);
      }
      RETURN_IF_ERROR(status);
    }
    return count;
  }

  // Such as "U12" or "S8".
  bool TakeStringType() {
    int length = 0;
    if (!IsTypedAsText(0) || !absl::SimpleAtoi(code_.substr(1), &length)) return false;
    if (length < 1 || length > kLongestString) return false;
    unit_bytes_ = code_[0] == 'U' ? 4 : 1;
    item_bytes_ = length * unit_bytes_;
    return true;
  }

  absl::Status TakeShape(std::string_view text) {
    std::vector<int64_t> shape;
    for (const std::string_view size : absl::StrSplit(text, absl::ByAnyChar(",L"), absl::SkipWhitespace())) {
      if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 0) shape.resize(3);
    }
    if (shape.empty() || shape.size() > 2) {
      return BadInput(name_, " has the shape ", Quoted(text), "; it must have one or two dimensions");
    }
    two_dimensions_ = shape.size() == 2;
    rows_ = shape[0];
    columns_ = two_dimensions_ ? shape[1] : 1;
    return absl::OkStatus();
  }

  absl::Status Load(int64_t first, int64_t count) {
    const Bytes size = count * columns_ * item_bytes_;
    if (raw_.size() < size) raw_ = Array<char>(size);
    const int64_t runs = by_columns_ ? columns_ : 1;
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t item = by_columns_ ? run * *rows_ + first : first * columns_;
      RETURN_IF_ERROR(bytes_.read(run, data_start_ + item * item_bytes_, &raw_[run * (size / runs)], size / runs));
    }
    for (Bytes at = 0; big_endian_ && at < size; at += unit_bytes_) std::reverse(&raw_[at], &raw_[at] + unit_bytes_);
    workspace_.read_bytes += size;
    return absl::OkStatus();
  }

  std::string StringAt(int64_t item) const {
    const char* const bytes = &raw_[item * item_bytes_];
    if (unit_bytes_ == 1) return {bytes, strnlen(bytes, item_bytes_)};
    std::u16string units;
    for (const char32_t code : std::span(reinterpret_cast<const char32_t*>(bytes), item_bytes_ / unit_bytes_)) {
      if (code == 0) break;
      if (code > 0xffff) units += static_cast<char16_t>(0xd7c0 + (code >> 10));
      units += static_cast<char16_t>(code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
    }
    return Utf16ToUtf8(units);
  }

  absl::Status ConvertStrings(int64_t first_row, int64_t count, const Targets& targets) {
    if (targets.values != nullptr) return BadInput(name_, " holds strings, not numbers");
    size_t out = first_row * targets.id_columns.size();
    for (int64_t row = 0; row < count; ++row) {
      for (const int column : targets.id_columns) {
        std::string text = StringAt(by_columns_ ? column * count + row : row * columns_ + column);
        if (targets.text_ids != nullptr) {
          targets.text_ids[out++] = std::move(text);
        } else if (const std::optional<int64_t> id = ParseId(text, unsigned_ids_)) {
          targets.ids[out++] = *id;
        } else {
          return NotAnIntegerId(Place(first_row + row), text);
        }
      }
    }
    return absl::OkStatus();
  }

  template <typename T>
  absl::Status Convert(int64_t count, const Targets& targets) {
    const T* items = reinterpret_cast<const T*>(raw_.data());
    if constexpr (std::is_same_v<T, Float16> || std::is_same_v<T, float>) {
      if (!by_columns_ && targets.id_columns.empty() &&
          std::ranges::equal(targets.value_columns, std::views::iota(int64_t{0}, columns_))) {
        const Precision precision = std::is_same_v<T, float> ? Precision::kFloat32 : Precision::kFloat16;
        Widen(precision, items, std::span(targets.values, count * columns_));
        return absl::OkStatus();
      }
    }
    const int64_t row_step = by_columns_ ? 1 : columns_;
    const int64_t column_step = by_columns_ ? count : 1;
    size_t out = 0;
    float* value = targets.values;
    int64_t sign_bits = 0;
    for (int64_t row = 0; row < count; ++row) {
      for (const int column : targets.id_columns) {
        const T item = items[row * row_step + column * column_step];
        int64_t id = 0;
        if constexpr (std::is_integral_v<T>) {
          id = static_cast<int64_t>(item);  // NOLINT(bugprone-signed-char-misuse): these are numbers
        } else {
          constexpr bool kHalf = std::is_same_v<T, Float16>;
          const double number = static_cast<std::conditional_t<kHalf, float, T>>(item);
          const std::optional<int64_t> exact = ExactId(number, kHalf ? 11 : std::numeric_limits<T>::digits);
          if (!exact) return BadInput(Place(row), ": ", number, " is not an exact node id; save ids as integers");
          id = *exact;
        }
        sign_bits |= id;
        if (targets.text_ids != nullptr) {
          targets.text_ids[out++] = FormatId(id, std::is_unsigned_v<T>);
        } else {
          targets.ids[out++] = id;
        }
      }
      for (const int column : targets.value_columns) {
        *value++ = static_cast<float>(items[row * row_step + column * column_step]);
      }
    }
    unsigned_ids_ |= std::is_unsigned_v<T> && sign_bits < 0;
    return absl::OkStatus();
  }

  Workspace& workspace_;
  NpyBytes bytes_;
  std::string code_;
  int item_bytes_ = 0;
  int unit_bytes_ = 0;  // Of a number, or of a character.
  bool big_endian_ = false;
  bool by_columns_ = false;
  bool two_dimensions_ = false;
  bool transposed_ = false;
  Bytes data_start_ = 0;
  int64_t first_ = 0;
  int64_t next_ = 0;
  Array<char> raw_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenNpyTable(Workspace& workspace, const std::string& name, NpyBytes bytes) {
  auto table = std::make_unique<NpyTable>(workspace, name, std::move(bytes));
  RETURN_IF_ERROR(table->ReadHeader());
  return table;
}

}  // namespace orrery::gnn
