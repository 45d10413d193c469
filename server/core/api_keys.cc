#include "server/core/api_keys.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/saved_text.h"

namespace ropewalk {
namespace {

constexpr size_t kMaxNameBytes = 64;
constexpr size_t kMaxKeyBytes = 1024;
constexpr char kDigestPrefix[] = "sha256:";

std::string HexDigest(std::string_view key) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

bool IsNameLetter(char c) {
  return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.' || c == '@';
}

bool IsKeyLetter(char c) { return absl::ascii_isgraph(c) && c != '"' && c != '\''; }

}  // namespace

Status ApiKeys::Add(Holder holder, std::string_view key) {
  if (holder.name.size() > kMaxNameBytes || !std::ranges::all_of(holder.name, IsNameLetter)) {
    return InvalidArgument("a name must be at most {} letters, digits and -_.@", kMaxNameBytes);
  }
  if (key.size() > kMaxKeyBytes || !std::ranges::all_of(key, IsKeyLetter)) {
    return InvalidArgument("a key must be at most {} ASCII characters, without spaces or quotes",
                           kMaxKeyBytes);
  }
  std::string digest = absl::AsciiStrToLower(std::string(key));
  if (absl::StartsWith(digest, kDigestPrefix)) {
    digest.erase(0, sizeof kDigestPrefix - 1);
    if (digest.size() != size_t{2} * SHA256_DIGEST_LENGTH ||
        !std::ranges::all_of(digest, absl::ascii_isxdigit)) {
      return InvalidArgument("{} must be followed by 64 hex digits", kDigestPrefix);
    }
  } else {
    digest = HexDigest(key);
  }
  if (!by_digest_.emplace(std::move(digest), std::move(holder)).second) {
    return InvalidArgument("the same key is given twice");
  }
  return OkStatus();
}

Status ApiKeys::AddLines(std::string_view text) {
  RW_ASSIGN_OR_RETURN(std::string plain, FromSavedText(text));
  absl::StrReplaceAll({{"\xC2\xA0", " "}}, &plain);
  const size_t before = size();
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
    const std::string place = fmt::format("line {}", ++number);
    RW_RETURN_IF_ERROR(WithContext(AddLine({line.data(), line.size()}), place));
  }
  if (size() == before) return InvalidArgument("it has no keys; each line is NAME KEY [admin]");
  return OkStatus();
}

Status ApiKeys::AddLine(std::string_view line) {
  std::vector<std::string> words =
      absl::StrSplit(std::string(line), absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find_if(words, [](const std::string& word) { return word[0] == '#'; }),
              words.end());
  if (words.empty()) return OkStatus();
  const std::string role = words.size() == 3 ? absl::AsciiStrToLower(words[2]) : "user";
  if (words.size() < 2 || words.size() > 3 || (role != "user" && role != "admin")) {
    return InvalidArgument("expected NAME KEY, or NAME KEY admin");
  }
  if (const std::string key = absl::AsciiStrToLower(words[1]); key == "admin" || key == "user") {
    return InvalidArgument("the key is missing; expected NAME KEY, or NAME KEY admin");
  }
  return Add({words[0], role == "admin" ? Role::kAdmin : Role::kUser}, words[1]);
}

const ApiKeys::Holder* ApiKeys::Find(std::string_view key) const {
  const auto found = by_digest_.find(HexDigest(key));
  return found == by_digest_.end() ? nullptr : &found->second;
}

}  // namespace ropewalk
