#include "base/utf8.h"

namespace ropewalk {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

enum class Form { kWhole, kBroken, kCutShort };

struct Sequence {
  Form form;
  size_t size;  // if not whole, of the part that one U+FFFD replaces
};

// utf8proc does not say how much of a bad sequence to skip, nor whether more bytes could mend it.
Sequence FirstSequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Form::kWhole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Form::kBroken, 1};

  // These narrower ranges rule out overlong forms, surrogates and values past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t size = Utf8Size(bytes[0]);
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Form::kCutShort, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Form::kBroken, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Form::kWhole, size};
}

}  // namespace

Status ValidateUtf8(std::string_view text, std::string_view what) {
  for (size_t at = 0; at < text.size();) {
    const Sequence sequence = FirstSequence(text.substr(at));
    if (sequence.form != Form::kWhole) {
      return InvalidArgument("{} is not valid UTF-8: byte 0x{:02X} at offset {}", what,
                             static_cast<unsigned char>(text[at]), at);
    }
    at += sequence.size;
  }
  return OkStatus();
}

std::string RepairUtf8(std::string_view bytes) {
  Utf8Stream stream;
  std::string text = stream.Push(bytes);
  text += stream.Finish();
  return text;
}

std::string Utf8Stream::Push(std::string_view bytes) {
  pending_ += bytes;
  std::string_view rest = pending_;
  std::string text;
  while (!rest.empty()) {
    const Sequence sequence = FirstSequence(rest);
    if (sequence.form == Form::kCutShort) break;
    text += sequence.form == Form::kWhole ? rest.substr(0, sequence.size) : kReplacement;
    rest.remove_prefix(sequence.size);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string Utf8Stream::Finish() {
  if (pending_.empty()) return {};
  pending_.clear();
  return std::string(kReplacement);
}

}  // namespace ropewalk
