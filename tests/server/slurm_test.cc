#include "server/sweep/slurm.h"

#include "gtest/gtest.h"

namespace orrery::server {
namespace {

TEST(Slurm, AnArrayFitsBothOfTheSitesLimits) {
  EXPECT_EQ(LargestArray(""), 1001);
  EXPECT_EQ(LargestArray("MailProg = x\nMaxArraySize            = 50\nMaxJobCount = 10000\n"), 50);
  EXPECT_EQ(LargestArray("a\nMaxArraySize = 0\n"), 0);
  EXPECT_EQ(LargestArray("a\nMaxArraySize = 4000001\nSchedulerParameters = bf_continue,max_array_tasks=300,defer\n"),
            300);
}

}  // namespace
}  // namespace orrery::server
