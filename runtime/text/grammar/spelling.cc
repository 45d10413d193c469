#include "runtime/text/grammar/spelling.h"

#include <nlohmann/json.hpp>
#include <string>

#include "runtime/text/tokenizer/characters.h"

namespace ropewalk::grammar {
namespace {

std::string Utf8(char32_t character) {
  std::string bytes;
  text::AppendCodePoint(static_cast<int32_t>(character), bytes);
  return bytes;
}

// Splits the range until each byte varies on its own.
void AddSequences(CharRange range, std::vector<std::vector<ByteSpan>>& sequences) {
  const auto split = [&](char32_t last_of_first) {
    AddSequences({range.first, last_of_first}, sequences);
    AddSequences({last_of_first + 1, range.last}, sequences);
  };
  for (const char32_t longest : {0x7F, 0x7FF, 0xFFFF}) {
    if (range.first <= longest && longest < range.last) return split(longest);
  }
  const std::string first = Utf8(range.first);
  const std::string last = Utf8(range.last);
  for (size_t tail = 1; tail < first.size(); ++tail) {
    const char32_t low = (1U << (6 * tail)) - 1;
    if ((range.first | low) == (range.last | low)) break;
    if ((range.first & low) != 0) return split(range.first | low);
    if ((range.last & low) != low) return split((range.last & ~low) - 1);
  }
  std::vector<ByteSpan>& sequence = sequences.emplace_back();
  for (size_t i = 0; i < first.size(); ++i) {
    sequence.push_back({static_cast<uint8_t>(first[i]), static_cast<uint8_t>(last[i])});
  }
}

}  // namespace

std::vector<std::vector<ByteSpan>> Utf8Sequences(const CharSet& characters) {
  std::vector<std::vector<ByteSpan>> sequences;
  const CharSet scalars = characters.Without({{0xD800, 0xDFFF}});
  for (const CharRange& range : scalars.ranges()) AddSequences(range, sequences);
  return sequences;
}

CharSet UnescapedCharacters() { return CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}.Complement(); }

std::string JsonEscape(char character) {
  const size_t i = std::string_view("\"\\\b\f\n\r\t").find(character);
  if (i == std::string_view::npos) return fmt::format("\\u{:04x}", static_cast<int>(character));
  return {'\\', "\"\\bfnrt"[i]};
}

Speller::Speller(GrammarBuilder& builder) : builder_(builder), quote_(builder.Text("\"")) {
  const Expr blank = builder.Text(" ");
  const Expr indent = builder.Repeat(builder.AnyByteOf(" \t"), {0, kMaxIndent});
  space_ = builder.Choice({kEmpty, blank, builder.Sequence({builder.Text("\n"), indent})});
  comma_ = builder.Sequence({builder.Text(","), space_});
  colon_ = builder.Sequence({builder.Text(":"), builder.Optional(blank)});
  json_character_ = builder.Choice({Character(UnescapedCharacters(), false), AnyEscape()});
}

Expr Speller::AnyEscape() {
  GrammarBuilder& b = builder_;
  const Expr hex = b.AnyByteOf("0123456789abcdefABCDEF");
  const Expr d = b.AnyByteOf("dD");
  // A surrogate comes only in a pair, which counts as one character.
  const Expr code = b.Choice({
      b.Sequence({b.AnyByteOf("0123456789abcefABCEF"), hex, hex, hex}),
      b.Sequence({d, b.Byte('0', '7'), hex, hex}),
      b.Sequence({d, b.AnyByteOf("89abAB"), hex, hex, b.Text("\\u"), d, b.AnyByteOf("cdefCDEF"),
                  hex, hex}),
  });
  return b.Sequence(
      {b.Text("\\"), b.Choice({b.AnyByteOf("\"\\/bfnrt"), b.Sequence({b.Text("u"), code})})});
}

Expr Speller::Character(const CharSet& characters, bool in_json) {
  Expr& spelled = characters_[{characters, in_json}];
  if (spelled != kNever) return spelled;
  builder_.budget().Spend(40 * characters.ranges().size());
  const CharSet escaped = in_json ? UnescapedCharacters().Complement() : CharSet();
  // Sequences that start alike share their first byte, which keeps a matcher's states small.
  std::map<Expr, std::vector<Expr>> tails;
  for (const std::vector<ByteSpan>& sequence : Utf8Sequences(characters.Without(escaped))) {
    Expr tail = kEmpty;
    for (size_t i = sequence.size(); i-- > 1;) {
      tail = builder_.Sequence({builder_.Byte(sequence[i].first, sequence[i].last), tail});
    }
    tails[builder_.Byte(sequence[0].first, sequence[0].last)].push_back(tail);
  }
  for (const CharRange& range : escaped.ranges()) {
    for (char32_t character = range.first; character <= range.last; ++character) {
      if (!characters.Contains(character)) continue;
      const std::string escape = JsonEscape(static_cast<char>(character));
      tails[builder_.Text("\\")].push_back(builder_.Text(escape.substr(1)));
    }
  }
  std::vector<Expr> options;
  options.reserve(tails.size());
  for (const auto& [lead, rest] : tails) {
    options.push_back(builder_.Sequence({lead, builder_.Choice(rest)}));
  }
  return spelled = builder_.Choice(options);
}

Expr Speller::Spell(const Dfa& language, bool in_json, Count length) {
  std::vector<Expr> states(language.states.size());
  for (Expr& state : states) state = builder_.Declare();
  for (size_t id = 0; id < states.size(); ++id) {
    builder_.budget().Spend(2 * language.states[id].edges.size());
    std::map<uint32_t, std::vector<CharRange>> ways;
    for (const Dfa::Edge& edge : language.states[id].edges) ways[edge.to].push_back(edge.on);
    std::vector<Expr> options;
    if (language.states[id].accepts) options.push_back(kEmpty);
    for (auto& [to, ranges] : ways) {
      const Expr character = Character(CharSet(std::move(ranges)), in_json);
      options.push_back(builder_.Sequence({character, states[to]}));
    }
    if (length == Count()) {
      builder_.Define(states[id], options);
    } else {
      builder_.DefineCounter(states[id], options, length);
    }
  }
  return states[0];
}

Expr Speller::Text(const Dfa& language, Count length) {
  return length.least > length.most ? kNever : Spell(language, /*in_json=*/false, length);
}

Expr Speller::JsonString(const Dfa& language) {
  return builder_.Sequence({quote_, Spell(language, /*in_json=*/true), quote_});
}

Expr Speller::JsonString(Count length) {
  return builder_.Sequence({quote_, builder_.Repeat(json_character_, length), quote_});
}

Expr Speller::Bracketed(std::string_view brackets, Expr inside, bool may_be_empty) {
  const Expr spaced = builder_.Sequence({space_, inside, space_});
  return builder_.Sequence({builder_.Text(brackets.substr(0, 1)),
                            may_be_empty ? builder_.Optional(spaced) : spaced,
                            builder_.Text(brackets.substr(1))});
}

std::vector<std::string> Notation::Spellings(const Json& value) { return {value.dump()}; }

Expr Notation::Key(const std::string& name) {
  Expr& key = keys_[name];
  if (key == kNever)
    key = builder().Sequence({builder().Text(Json(name).dump()), speller_.colon()});
  return key;
}

Expr Notation::KeyIn(const Dfa& names) {
  return builder().Sequence({speller_.JsonString(names), speller_.colon()});
}

Expr Notation::Object(Expr properties, bool may_be_empty) {
  return speller_.Bracketed("{}", properties, may_be_empty);
}

}  // namespace ropewalk::grammar
