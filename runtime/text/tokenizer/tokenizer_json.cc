#include "runtime/text/tokenizer/tokenizer_json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/file.h"
#include "runtime/formats/json_file.h"
#include "runtime/text/tokenizer/pre_tokenizer.h"
#include "runtime/text/tokenizer/word_piece.h"

namespace ropewalk::text {
namespace {

using Json = nlohmann::json;
using Kind = PreTokenizerStep::Kind;
using Matches = PreTokenizerStep::Matches;

constexpr size_t kMaxNormalizerSteps = 32;
constexpr size_t kMaxReplacedBytes = 256;
constexpr size_t kMaxFramingTokens = 16;
constexpr size_t kMaxWordCharacters = 256;  // the work on a word grows with its square

Status Unsupported(std::string_view what, const Json& value) {
  return Unimplemented("{} {:.80} is not supported", what, value.dump());
}

template <typename T, size_t kSize>
std::optional<T> Lookup(const std::array<std::pair<const char*, T>, kSize>& table,
                        const Json& name) {
  for (const auto& [key, value] : table) {
    if (name == key) return value;
  }
  return std::nullopt;
}

// Calls `read` for each step of a component, through any nested Sequence.
Status ForEachStep(const Json& component, const char* list,
                   const std::function<Status(const Json& type, const Json& step)>& read) {
  if (component.is_null()) return OkStatus();
  const Json& type = component.at("type");
  if (type != "Sequence") return read(type, component);
  for (const Json& step : component.at(list)) RW_RETURN_IF_ERROR(ForEachStep(step, list, read));
  return OkStatus();
}

Status ReadWordPiece(const Json& model, TokenizerSpec& spec) {
  const Json& mark = model.at("continuing_subword_prefix");
  if (mark != std::string(kContinuationMark)) return Unsupported("continuing_subword_prefix", mark);
  const Json& limit = model.at("max_input_chars_per_word");
  if (!limit.is_number_unsigned() || limit > kMaxWordCharacters) {
    return Unsupported("max_input_chars_per_word", limit);
  }
  spec.word_piece = true;
  spec.max_word_characters = limit.get<size_t>();
  spec.unknown_id = FindPiece(spec, model.at("unk_token").get<std::string>());
  spec.strips_leading_space = true;
  return OkStatus();
}

Status ReadModel(const Json& model, TokenizerSpec& spec) {
  // Old files name no type, and then only BPE has merges.
  const Json& type = Member(model, "type");
  if (type == "WordPiece" || (type.is_null() && model.contains("max_input_chars_per_word"))) {
    return ReadWordPiece(model, spec);
  }
  if (!type.is_null() && type != "BPE") return Unsupported("type", type);
  if (!model.contains("merges") || !model.at("merges").is_null() || spec.pieces.empty()) {
    return InvalidArgument("expected a BPE model, with a vocab object and a merges list");
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = Member(model, key);
    if (!value.is_null() && value != Json("") && value != 0) return Unsupported(key, value);
  }
  spec.ignore_merges = model.value("ignore_merges", false);
  spec.byte_fallback = model.value("byte_fallback", false);
  spec.fuse_unknown = model.value("fuse_unk", false);
  if (const Json& unknown = Member(model, "unk_token"); !unknown.is_null()) {
    spec.unknown_id = FindPiece(spec, unknown.get<std::string>());
  }
  return OkStatus();
}

Status ReadNormalizer(const Json& type, const Json& json, TokenizerSpec& spec) {
  if (type == "BertNormalizer" && spec.normalizer.empty()) {
    const bool lowercase = json.value("lowercase", true);
    const Json& strips = Member(json, "strip_accents");
    BertNormalizer{json.value("clean_text", true), json.value("handle_chinese_chars", true),
                   strips.is_null() ? lowercase : strips.get<bool>(), lowercase}
        .AddTo(spec.normalizer);
    return OkStatus();
  }
  using Form = NormalizerStep::Kind;
  static constexpr std::array<std::pair<const char*, Form>, 7> kForms = {
      {{"Lowercase", Form::kLowercase},
       {"NFC", Form::kNfc},
       {"NFD", Form::kNfd},
       {"NFKC", Form::kNfkc},
       {"NFKD", Form::kNfkd},
       {"Prepend", Form::kPrepend},
       {"Replace", Form::kReplace}}};
  const std::optional<Form> form = Lookup(kForms, type);
  if (!form) return Unsupported("type", type);

  NormalizerStep step{.kind = *form};
  if (form == Form::kPrepend) json.at("prepend").get_to(step.to);
  if (form == Form::kReplace) {
    step.from = json.at("pattern").value("String", "");
    json.at("content").get_to(step.to);
    if (step.from.empty()) return Unsupported("Replace with pattern", json.at("pattern"));
  }
  if (spec.normalizer.size() == kMaxNormalizerSteps ||
      std::max(step.from.size(), step.to.size()) > kMaxReplacedBytes) {
    return InvalidArgument("the limits are {} steps, and {} bytes for a string in one",
                           kMaxNormalizerSteps, kMaxReplacedBytes);
  }
  spec.normalizer.push_back(std::move(step));
  return OkStatus();
}

Status ReadSplit(const Json& json, std::vector<PreTokenizerStep>& steps) {
  static constexpr std::array<std::pair<const char*, Matches>, 5> kBehaviors = {
      {{"Isolated", Matches::kIsolated},
       {"Removed", Matches::kRemoved},
       {"MergedWithPrevious", Matches::kMergedWithPrevious},
       {"MergedWithNext", Matches::kMergedWithNext},
       {"Contiguous", Matches::kContiguous}}};
  const std::optional<Matches> matches = Lookup(kBehaviors, json.at("behavior"));
  if (!matches) return Unsupported("Split with behavior", json.at("behavior"));
  const Json& pattern = json.at("pattern");
  steps.push_back({Kind::kSplit,
                   pattern.contains("Regex")
                       ? pattern.at("Regex").get<std::string>()
                       : Regex::Quote(pattern.at("String").get<std::string>()),
                   *matches, json.value("invert", false)});
  return OkStatus();
}

// Older files have add_prefix_space instead.
std::string PrependScheme(const Json& metaspace) {
  if (Member(metaspace, "add_prefix_space") == false) return "never";
  return metaspace.value("prepend_scheme", "always");
}

Status ReadMetaspace(const Json& json, std::vector<PreTokenizerStep>& steps) {
  const std::string mark(kSpaceMark);
  if (json.at("replacement") != mark) return Unsupported("replacement", json.at("replacement"));
  steps.push_back({Kind::kMarkSpaces});
  const std::string scheme = PrependScheme(json);
  if (scheme == "always" || scheme == "first") {
    steps.push_back({scheme == "first" ? Kind::kPrefixFirst : Kind::kPrefixEach, mark});
  } else if (scheme != "never") {
    return Unsupported("prepend_scheme", scheme);
  }
  if (json.value("split", true)) steps.push_back({Kind::kSplit, mark, Matches::kMergedWithNext});
  return OkStatus();
}

Status ReadPreTokenizer(const Json& type, const Json& json, TokenizerSpec& spec) {
  std::vector<PreTokenizerStep>& steps = spec.pre_tokenizer;
  if (spec.byte_level) return Unsupported("after ByteLevel, type", type);
  if (type == "Split") return ReadSplit(json, steps);
  if (type == "Metaspace") return ReadMetaspace(json, steps);
  if (type == "BertPreTokenizer") {
    AddBertPreTokenizer(steps);
    return OkStatus();
  }
  if (type == "Digits") {
    steps.push_back(
        {Kind::kSplit, std::string(kDigitRegex),
         json.value("individual_digits", false) ? Matches::kIsolated : Matches::kContiguous});
    return OkStatus();
  }
  if (type != "ByteLevel" || spec.word_piece) return Unsupported("type", type);
  spec.byte_level = true;
  if (json.value("add_prefix_space", true)) steps.push_back({Kind::kPrefixEach, " "});
  if (json.value("use_regex", true)) steps.push_back({Kind::kSplit, std::string(kGpt2Regex)});
  return OkStatus();
}

// The kind of vocabulary settles what a token decodes to. A decoder must only agree with it.
Status ReadDecoder(const Json& type, const Json& json, TokenizerSpec& spec) {
  if (spec.byte_level) return type == "ByteLevel" ? OkStatus() : Unsupported("type", type);
  if (spec.word_piece) return type == "WordPiece" ? OkStatus() : Unsupported("type", type);
  if (type == "ByteFallback" || type == "Fuse") return OkStatus();
  if (type == "Metaspace") {
    spec.strips_leading_space = PrependScheme(json) != "never";
    return OkStatus();
  }
  if (type != "Replace" && type != "Strip") return Unsupported("type", type);
  if (json.at("content") == " ") {
    if (type == "Replace" && json.at("pattern").value("String", "") == kSpaceMark)
      return OkStatus();
    if (type == "Strip" && json.at("start") <= 1 && json.at("stop") == 0) {
      spec.strips_leading_space = json.at("start") == 1;
      return OkStatus();
    }
  }
  return Unsupported("step", json);
}

Status ReadPostProcessor(const Json& type, const Json& json, TokenizerJson& out) {
  if (type == "ByteLevel") return OkStatus();  // it changes only offsets
  if ((type != "TemplateProcessing" && type != "BertProcessing") || out.says_what_to_add) {
    return Unsupported("type", type);
  }
  out.says_what_to_add = true;

  TokenizerSpec& spec = out.spec;
  if (type == "BertProcessing") {
    const auto first = FindPiece(spec, json.at("cls").at(0).get<std::string>());
    const auto last = FindPiece(spec, json.at("sep").at(0).get<std::string>());
    if (!first || !last) return InvalidArgument("cls or sep is no token");
    spec.prefix_ids = {*first};
    spec.suffix_ids = {*last};
    return OkStatus();
  }
  int sequences = 0;
  for (const Json& item : json.at("single")) {
    if (item.contains("Sequence")) {
      ++sequences;
      continue;
    }
    std::vector<int32_t>& ids = sequences == 0 ? spec.prefix_ids : spec.suffix_ids;
    const auto name = item.at("SpecialToken").at("id").get<std::string>();
    for (const Json& id : json.at("special_tokens").at(name).at("ids")) {
      if (!id.is_number_unsigned() || id.get<uint64_t>() >= spec.pieces.size()) {
        return InvalidArgument("'{:.80}' has id {:.80}, which is no token", name, id.dump());
      }
      if (ids.size() == kMaxFramingTokens) {
        return InvalidArgument("it adds more than {} tokens on one side", kMaxFramingTokens);
      }
      ids.push_back(id.get<int32_t>());
    }
  }
  return sequences == 1 ? OkStatus() : Unsupported("template", json.at("single"));
}

Status ReadDocument(std::string text, TokenizerJson& out) {
  TokenizerSpec& spec = out.spec;
  RW_ASSIGN_OR_RETURN(const std::string rest, TakeBpeTables(spec.Keep(std::move(text)), spec));
  RW_ASSIGN_OR_RETURN(const Json root, formats::ParseJson(rest));

  RW_RETURN_IF_ERROR(ReadSection("model", [&] { return ReadModel(root.at("model"), spec); }));
  RW_RETURN_IF_ERROR(ReadSection("added_tokens", [&] {
    for (const Json& token : Member(root, "added_tokens")) {
      const Json& id = token.at("id");
      if (!id.is_number_integer()) return InvalidArgument("id {:.80} is no integer", id.dump());
      RW_RETURN_IF_ERROR(ReadAddedToken(token, id.get<int64_t>(), spec));
    }
    return OkStatus();
  }));

  const auto read_steps = [&root](const char* name, const char* list, auto read, auto& target) {
    return ReadSection(name, [&] {
      return ForEachStep(Member(root, name), list, [&](const Json& type, const Json& step) {
        return read(type, step, target);
      });
    });
  };
  RW_RETURN_IF_ERROR(read_steps("normalizer", "normalizers", ReadNormalizer, spec));
  RW_RETURN_IF_ERROR(read_steps("pre_tokenizer", "pretokenizers", ReadPreTokenizer, spec));
  RW_RETURN_IF_ERROR(read_steps("decoder", "decoders", ReadDecoder, spec));
  return read_steps("post_processor", "processors", ReadPostProcessor, out);
}

}  // namespace

const Json& Member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(std::string(key));
  return found == object.end() ? kNull : *found;
}

Status ReadSection(std::string_view context, const std::function<Status()>& read) {
  try {
    return WithContext(read(), context);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind.number] text"
    return InvalidArgument("{}: {}", context, message.substr(message.find(' ') + 1));
  }
}

Status ReadAddedToken(const Json& token, int64_t id, TokenizerSpec& spec) {
  auto content = token.at("content").get<std::string>();
  if (content.empty()) return OkStatus();
  const bool known = id >= 0 && id < std::ssize(spec.pieces) && spec.pieces[id] == content;
  if (!known) RW_RETURN_IF_ERROR(PlacePiece(spec.Keep(std::move(content)), id, spec));
  const bool special = token.value("special", false);
  spec.added.push_back({.id = static_cast<int32_t>(id),
                        .special = special,
                        .lstrip = token.value("lstrip", false),
                        .rstrip = token.value("rstrip", false),
                        .single_word = token.value("single_word", false),
                        .normalized = token.value("normalized", !special),
                        .also_ordinary = known});
  return OkStatus();
}

StatusOr<TokenizerJson> ReadTokenizerJson(const std::filesystem::path& path) {
  RW_ASSIGN_OR_RETURN(std::string text, formats::ReadSavedText(path, formats::kMaxJsonBytes));
  TokenizerJson result;
  RW_RETURN_IF_ERROR(WithContext(ReadDocument(std::move(text), result), path.string()));
  return result;
}

}  // namespace ropewalk::text
