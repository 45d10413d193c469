#include "tests/simt/fragments.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

namespace ropewalk::simt {
namespace {

// Each line is an instruction's element type and depth, an operand, and then the row and column of
// every element of every lane.
TEST(Fragments, MatchTheLayoutsRecordedFromCuTe) {
  std::ifstream file(ROPEWALK_SOURCE_DIR "/tests/data/mma_layouts.txt");
  int lines = 0;
  for (std::string line; std::getline(file, line); ++lines) {
    std::istringstream words(line);
    std::string type;
    int depth = 0;
    char operand = 0;
    words >> type >> depth >> operand;
    const int packed = type == "s8" ? 4 : 2;
    const int elements = operand == 'A' ? depth / 2 : operand == 'B' ? depth / 4 : 4;
    for (int i = 0; i < 32 * elements; ++i) {
      Place recorded = {};
      ASSERT_TRUE(words >> recorded.row >> recorded.column);
      const Place ours = operand == 'A'   ? PlaceInA(i / elements, i % elements, packed)
                         : operand == 'B' ? PlaceInB(i / elements, i % elements, packed)
                                          : PlaceInC(i / elements, i % elements);
      ASSERT_EQ(std::pair(ours.row, ours.column), std::pair(recorded.row, recorded.column))
          << type << " k" << depth << " " << operand << " " << i;
    }
  }
  EXPECT_EQ(lines, 9);
}

}  // namespace
}  // namespace ropewalk::simt
