// A fuzz target, which runs under libFuzzer (libfuzzer.cc) and in the seeded pass (fuzz_test.cc).
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk::fuzz {

struct Target {
  // Returns whether the input was accepted. Aborts if the code under test breaks a promise.
  std::function<bool(std::string_view input)> run;
  std::vector<std::string> seeds;
  // Keywords and values that random edits would seldom spell.
  std::vector<std::string> words;
};

Target GgufTarget();
Target SafetensorsTarget();
Target TokenizerTarget();
Target TemplateTarget();
Target RequestTarget();
Target ModuleTarget();
Target HttpTarget();
Target GrpcTarget();
Target EmbeddingTarget();
Target SettingsTarget();

void Require(bool holds, std::string_view promise);

// Whether `status` is OK. Bad input must get an error that says something and blames the input.
bool Accepted(const Status& status);
// The last error that Accepted saw.
Status& LastRefusal();

// One input carries several files or fields, with a separator between them. Missing ones are empty.
std::vector<std::string_view> SplitParts(std::string_view input, size_t count);
std::string JoinParts(const std::vector<std::string>& parts);

std::vector<std::string> SplitWords(std::string_view words);

// This process's own folder, removed at exit.
const std::filesystem::path& ScratchFolder();
// Empty `bytes` leave no file.
std::filesystem::path WriteScratchFile(std::string_view name, std::string_view bytes);

}  // namespace ropewalk::fuzz
