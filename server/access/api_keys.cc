#include "server/access/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"

namespace ropewalk::server::access {
namespace {

constexpr size_t kMaxNameBytes = 64;
constexpr size_t kMaxKeyBytes = 1024;
constexpr char kLineForm[] = "NAME KEY [admin] [weights] [priority]";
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

// What a shell, Compose, Kubernetes, Helm or the reader of a manual was meant to replace.
bool IsPlaceholder(std::string_view key) {
  const auto in_variable = [](char c) { return absl::ascii_isupper(c) || c == '_'; };
  const auto within = [&](std::string_view open, std::string_view close) {
    return key.starts_with(open) && key.ends_with(close);
  };
  return within("${", "}") || within("$(", ")") || within("{{", "}}") || within("<", ">") ||
         (key.starts_with('$') && std::ranges::all_of(key.substr(1), in_variable)) ||
         (key.size() > 2 && within("%", "%") &&
          std::ranges::all_of(key.substr(1, key.size() - 2), in_variable));
}

// Generated text changes between digits, capitals and small letters far more often than a name.
bool LooksGenerated(std::string_view word) {
  const auto kind = [](char c) { return absl::ascii_isdigit(c) ? 0 : absl::ascii_isupper(c) + 1; };
  int changes = 0;
  for (size_t i = 1; i < word.size(); ++i) {
    changes += absl::ascii_isalnum(word[i - 1]) && absl::ascii_isalnum(word[i]) &&
               kind(word[i - 1]) != kind(word[i]);
  }
  return word.starts_with("sk-") || (word.size() >= 16 && changes >= 5);
}

}  // namespace

Status ApiKeys::Add(Holder holder, std::string_view key) {
  if (holder.name.size() > kMaxNameBytes || !std::ranges::all_of(holder.name, IsNameLetter)) {
    return InvalidArgument("a name must be at most {} letters, digits and -_.@", kMaxNameBytes);
  }
  if (key.size() > kMaxKeyBytes || !std::ranges::all_of(key, IsKeyLetter)) {
    return InvalidArgument("a key must be at most {} ASCII characters, without spaces or quotes",
                           kMaxKeyBytes);
  }
  if (IsPlaceholder(key)) {
    return InvalidArgument("the key is a variable or a placeholder that was never filled in");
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
  if (holder.role == Role::kAdmin) holder.grants = Grants::All();
  has_several_names_ |= !by_digest_.empty() && by_digest_.begin()->second.name != holder.name;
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
  if (size() == before) return InvalidArgument("it has no keys; each line is {}", kLineForm);
  return OkStatus();
}

Status ApiKeys::AddLine(std::string_view line) {
  std::vector<std::string> words =
      absl::StrSplit(std::string(line), absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find_if(words, [](const std::string& word) { return word[0] == '#'; }),
              words.end());
  if (words.empty()) return OkStatus();
  if (words.size() < 2) return InvalidArgument("expected {}", kLineForm);
  const std::string& key = words[1];
  const std::string folded =
      absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", ""}, {"_", ""}});
  if (folded == "admin" || folded == "user" || folded == "weights" || folded == "priority") {
    return InvalidArgument("the key is missing; expected {}", kLineForm);
  }
  if (folded == "key" || folded == "apikey") {
    return InvalidArgument("this heading would count as a key; start it with #");
  }
  if (LooksGenerated(words[0]) && !LooksGenerated(key) && key.size() < words[0].size()) {
    return InvalidArgument("the key seems to come before the name; expected {}", kLineForm);
  }
  Holder holder = {words[0]};
  for (size_t i = 2; i < words.size(); ++i) {
    const std::string word = absl::AsciiStrToLower(words[i]);
    if (word == "weights") {
      holder.grants.weights = true;
    } else if (word == "priority") {
      holder.grants.priority = true;
    } else if (i == 2 && (word == "admin" || word == "user")) {
      holder.role = word == "admin" ? Role::kAdmin : Role::kUser;
    } else {
      return InvalidArgument("expected {}", kLineForm);
    }
  }
  return Add(std::move(holder), key);
}

const ApiKeys::Holder* ApiKeys::Find(std::string_view key) const {
  const auto found = by_digest_.find(HexDigest(key));
  return found == by_digest_.end() ? nullptr : &found->second;
}

}  // namespace ropewalk::server::access
