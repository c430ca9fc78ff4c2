#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/input/gzip.h"
#include "base/input/table_reader.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "tests/support/gzip.h"
#include "tests/support/matchers.h"

namespace orrery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Rows = std::vector<std::vector<std::string>>;

absl::StatusOr<Rows> RowsOf(ByteSource source) {
  TableReader reader("t", std::move(source));
  Rows rows;
  while (reader.Next()) rows.emplace_back(reader.cells().begin(), reader.cells().end());
  RETURN_IF_ERROR(reader.status());
  return rows;
}

// A cell in both encodings, as the compiler makes them.
struct Spelling {
  std::string utf8;
  std::u16string utf16;
};

TEST(TableReader, GivesBackRandomTablesInAnyEncodingHoweverTheBytesArrive) {
  const Spelling letters[] = {{"a", u"a"}, {"7", u"7"},     {"µ", u"µ"},     {"€", u"€"},        {"😀", u"😀"},
                              {",", u","}, {"\"", u"\"\""}, {"x y", u"x y"}, {"x\ny", u"x\r\ny"}};
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 60; ++round) {
    // Some are longer than what the reader looks at first.
    Rows rows(round < 6 ? 9000 : 1 + dice() % 5);
    Spelling file = {"\xef\xbb\xbfsep=;\r\n", u"\ufeffsep=;\r\n"};
    for (std::vector<std::string>& row : rows) {
      for (int column = 0; column < 2; ++column) {
        const Spelling& letter = letters[dice() % std::size(letters)];
        row.push_back(letter.utf8);
        file.utf8 += '"' + absl::StrReplaceAll(letter.utf8, {{"\"", "\"\""}}) + (column == 0 ? "\";" : "\"\r\n");
        file.utf16 += u'"' + letter.utf16 + (column == 0 ? u"\";" : u"\"\r\n");
      }
    }
    std::string bytes = round % 3 == 0 ? file.utf8 : "";
    for (const char16_t unit : round % 3 == 0 ? u"" : file.utf16) {
      for (const int shift : {0, 8}) bytes += static_cast<char>(unit >> (round % 3 == 1 ? shift : 8 - shift));
    }
    const size_t piece = 1 + dice() % 7;
    ASSERT_THAT(RowsOf(PiecesOf(bytes, piece)), IsOkAndHolds(rows)) << round;
    const std::string packed = Gzip(bytes.substr(0, 5)) + std::string(3, '\0') + Gzip(bytes.substr(5));
    ASSERT_THAT(RowsOf(Gunzipped("t", PiecesOf(packed, piece), UnpackLimit::Fixed(kGiB))), IsOkAndHolds(rows)) << round;
  }
}

TEST(TableReader, CountsLinesThroughCommentsAndQuotes) {
  TableReader reader("t", PiecesOf("# a \"note\n\"a\nb\",1\n\n#N/A,2\n\"open,3\n4,5\n"));
  ASSERT_TRUE(reader.Next());
  EXPECT_EQ(reader.Place(), "t:2");
  ASSERT_TRUE(reader.Next());
  EXPECT_EQ(reader.Place(), "t:5");
  EXPECT_FALSE(reader.Next());
  EXPECT_THAT(reader.status(), IsBadInput("t:6: a quote opens here"));
}

TEST(GzipStream, RefusesEveryCutAndAWrongChecksum) {
  std::string packed = Gzip("0,1\n2,3\n");
  for (size_t length = 1; length < packed.size(); ++length) {
    EXPECT_THAT(Gunzip(packed.substr(0, length), kKiB), IsBadInput("cut short")) << length;
  }
  EXPECT_THAT(Gunzip(packed + "more", kKiB), IsBadInput("damaged"));
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT(Gunzip(packed, kKiB), IsBadInput("damaged"));
}

TEST(TextTable, KnowsTheUnitOfATimeColumn) {
  for (const char* heading : {"seconds", "s", "time_s", "Time (sec)", "TIME [S]", "timeSec", "elapsed_secs"}) {
    EXPECT_EQ(TimeUnitOf(heading), 1e9) << heading;
  }
  for (const char* heading : {"ms", "timeMs", "TIMEMS", "min time (ms)", "time_ms_min", "Milliseconds"}) {
    EXPECT_EQ(TimeUnitOf(heading), 1e6) << heading;
  }
  EXPECT_EQ(TimeUnitOf("t (min)"), 60e9);
  EXPECT_EQ(TimeUnitOf("Hours"), 3600e9);
  EXPECT_EQ(TimeUnitOf("time (µs)"), 1e3);
  for (const char* heading : {"time", "times", "timestamp", "timestamps", "ts"}) {
    EXPECT_EQ(TimeUnitOf(heading), std::nullopt) << heading;
  }
}

std::vector<std::string> NotesOn(const std::string& text) {
  absl::StatusOr<TextTable> table = TextTable::Parse("t", text);
  constexpr size_t kMeasured[] = {2};
  return table.ok() ? table->DropTotalsAndCutRow(kMeasured) : std::vector{table.status().ToString()};
}

TEST(TextTable, LeavesOutALastRowThatIsCutAnywhere) {
  const std::string whole = "1,a,4310.5\n2,b,2390.5\n3,c,1805.5\n";
  const std::string last = "4,\"d\",1450.5";
  for (size_t length = 1; length < last.find("1450") + 4; ++length) {
    EXPECT_THAT(NotesOn(whole + last.substr(0, length)), ElementsAre(HasSubstr("t:4: this row is incomplete")))
        << length;
  }
  EXPECT_THAT(NotesOn(whole + last), IsEmpty());
  EXPECT_THAT(NotesOn(whole + "4,d,14\n"), IsEmpty());
}

TEST(TextTable, LeavesOutTotalsButNotReductions) {
  EXPECT_THAT(NotesOn("a,1\nb,2\nTotal:,3\nMean,1.5\n"), ElementsAre(HasSubstr("t:3"), HasSubstr("t:4")));
  EXPECT_THAT(NotesOn("sum,1\nmax,2\n"), IsEmpty());
}

}  // namespace
}  // namespace orrery
