// libFuzzer's entry points, for the target that ROPEWALK_FUZZ_TARGET names.
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

const Target& TheTarget() {
  static const Target target = ROPEWALK_FUZZ_TARGET();
  return target;
}

// Writes FOLDER/corpus/seed-N and FOLDER/words, the latter in the format of -dict.
void WriteSeeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder / "corpus");
  int count = 0;
  for (const std::string& seed : TheTarget().seeds) {
    std::ofstream(folder / "corpus" / fmt::format("seed-{}", count++), std::ios::binary) << seed;
  }
  std::ofstream words(folder / "words");
  for (const std::string& word : TheTarget().words) {
    words << '"';
    for (const unsigned char byte : word) words << fmt::format("\\x{:02x}", byte);
    words << "\"\n";
  }
}

}  // namespace
}  // namespace ropewalk::fuzz

// libFuzzer calls this before it reads the corpus and the dictionary.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (const char* folder = std::getenv("ROPEWALK_FUZZ_FOLDER")) ropewalk::fuzz::WriteSeeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ropewalk::fuzz::TheTarget().run({reinterpret_cast<const char*>(data), size});
  return 0;
}
