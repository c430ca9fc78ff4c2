#include "base/text.h"

#include "tests/support/matchers.h"

namespace orrery {
namespace {

TEST(Text, DecodesMarksAndLineEnds) {
  EXPECT_THAT(DecodeText("\xef\xbb\xbfx\r\ny\rz"), IsOkAndHolds("x\ny\nz"));
  EXPECT_THAT(DecodeText(std::string("\xff\xfex\0\xb5\0\x3d\xd8\x00\xde", 10)), IsOkAndHolds("xµ😀"));
  EXPECT_THAT(DecodeText(std::string("\xfe\xff\0x\0\r\0\n", 8)), IsOkAndHolds("x\n"));
  EXPECT_THAT(DecodeText(std::string("x\0y", 3)), IsBadInput("binary"));
}

TEST(Text, ReplacesInvalidUtf8) {
  EXPECT_EQ(ToValidUtf8("µ\xffz\xc3"), "µ�z�");
  EXPECT_EQ(ToValidUtf8("\xed\xa0\x80"), "���");
}

TEST(Text, TellsANumberedTitleFromAMistypedRow) {
  for (const char* title :
       {"2024 measurements", "8 GPU runs;;", "2024-05-01", "\"2024/05/01\",,", "128-node ring, B"}) {
    EXPECT_TRUE(IsNumberedTitle(title)) << title;
  }
  for (const char* row : {"2024 7", "1 abc", "2024,cat", "3 NaN null", "2024-05-01,7", "0 1 65Gbps 1us 0", "Title",
                          "0 1 is_cited_from", "2001  2002 cites", "3 1 2 # nodes switches links"}) {
    EXPECT_FALSE(IsNumberedTitle(row)) << row;
  }
}

TEST(Text, UsersTextStaysText) {
  EXPECT_EQ(Quoted("x\x1b[2J"), "'x [2J'");
  EXPECT_EQ(JsonString("x\"\\\n"), R"("x\"\\\u000a")");
  EXPECT_EQ(CsvField("=SUM(A1,\"x\")"), R"csv("'=SUM(A1,""x"")")csv");
  EXPECT_EQ(CsvField("-1.5"), "-1.5");
  EXPECT_EQ(ShellWord("a/b.txt"), "a/b.txt");
  EXPECT_EQ(ShellWord("it's $x"), R"('it'\''s $x')");
}

}  // namespace
}  // namespace orrery
