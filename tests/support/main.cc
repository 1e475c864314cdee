#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace {

std::string_view FolderOf(std::string_view file) { return file.substr(0, file.rfind('/')); }

// A test links the cases of its whole folder. This filters out those of the folder's files other
// than `sources`, and returns whether `sources` have any.
bool KeepCasesOf(const std::set<std::string_view>& sources) {
  std::string filter = GTEST_FLAG_GET(filter);
  if (!absl::StrContains(filter, '-')) filter += '-';
  bool kept = false;
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    std::vector<std::string_view> dropped;
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const testing::TestInfo& test = *suite.GetTestInfo(j);
      if (sources.contains(test.file())) {
        kept = true;
      } else if (FolderOf(test.file()) == FolderOf(*sources.begin())) {
        dropped.emplace_back(test.name());
      }
    }
    // GoogleTest prints the filter, so it had better be short.
    if (std::ssize(dropped) == suite.total_test_count()) dropped = {"*"};
    for (std::string_view name : dropped) absl::StrAppend(&filter, ":", suite.name(), ".", name);
  }
  GTEST_FLAG_SET(filter, filter);
  return kept;
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  const char* sources = std::getenv("WEIR_TEST_SOURCES");
  if (sources != nullptr && !KeepCasesOf(absl::StrSplit(sources, ','))) {
    std::cerr << "No test case is written in " << sources << "\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
