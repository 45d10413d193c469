// The short pass of every fuzz target: its seeds, seeded edits of them, and the inputs that once
// found a bug. A target aborts on a finding.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/file.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

constexpr int kMutants = 2000;

struct NamedTarget {
  const char* name;
  Target (*make)();
};

class Mutator {
 public:
  explicit Mutator(const Target& target) : target_(target) {}

  std::string Next() {
    std::string input = Pick(target_.seeds);
    for (size_t edits = 1 + Below(3); edits > 0; --edits) Edit(input);
    return input;
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  const std::string& Pick(const std::vector<std::string>& list) { return list[Below(list.size())]; }

  void Edit(std::string& input) {
    const size_t at = Below(input.size() + 1);
    const std::string& word = Pick(target_.words);
    const std::string& other = Pick(target_.seeds);
    switch (Below(6)) {
      case 0:
        input.replace(at, 1, 1, static_cast<char>(random_()));
        break;
      case 1:
        if (at < input.size()) input[at] = static_cast<char>(input[at] ^ (1 << Below(8)));
        break;
      case 2:
        input.erase(at, 1 + Below(8));
        break;
      case 3:
        input.insert(at, word);
        break;
      case 4:
        input.replace(at, word.size(), word);
        break;
      default:
        input.insert(at, other, Below(other.size() + 1), 1 + Below(32));
    }
  }

  const Target& target_;
  std::mt19937_64 random_{1};
};

constexpr NamedTarget kTargets[] = {
    {"gguf", GgufTarget},           {"safetensors", SafetensorsTarget},
    {"tokenizer", TokenizerTarget}, {"template", TemplateTarget},
    {"request", RequestTarget},     {"module", ModuleTarget},
    {"http", HttpTarget},           {"grpc", GrpcTarget},
    {"embedding", EmbeddingTarget}, {"settings", SettingsTarget}};

Target MakeAfresh(const NamedTarget& target) {
  std::filesystem::remove_all(ScratchFolder());
  std::filesystem::create_directory(ScratchFolder());
  return target.make();
}

using Fuzz = testing::TestWithParam<NamedTarget>;

TEST_P(Fuzz, SurvivesEditedSeeds) {
  const Target target = MakeAfresh(GetParam());
  // Otherwise the edits would try only the first check.
  EXPECT_GT(std::ranges::count_if(target.seeds, target.run) * 10, std::ssize(target.seeds) * 8)
      << LastRefusal();

  Mutator mutator(target);
  int accepted = 0;
  for (int i = 0; i < kMutants; ++i) accepted += target.run(mutator.Next()) ? 1 : 0;
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kMutants);
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(kTargets),
                         [](const auto& info) { return info.param.name; });

TEST(PastFindings, AreAllReplayed) {
  const auto findings = std::filesystem::path(ROPEWALK_SOURCE_DIR) / "tests/fuzz/findings";
  int replayed = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(findings)) {
    if (file.is_directory()) continue;
    const std::string folder = file.path().parent_path().filename();
    const auto* target = std::ranges::find(kTargets, folder, &NamedTarget::name);
    ASSERT_NE(target, std::end(kTargets)) << file << " is in no target's folder";
    MakeAfresh(*target).run(ReadWholeFile(file, 1 << 20).value());
    ++replayed;
  }
  EXPECT_GT(replayed, 0) << findings << " is empty";
}

}  // namespace
}  // namespace ropewalk::fuzz
