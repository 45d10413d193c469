#include "server/registry/generation_support.h"

#include <xxhash.h>

#include <array>
#include <charconv>
#include <ctime>

#include "runtime/text/chat/template_probes.h"
#include "server/access/limits.h"

namespace ropewalk::server::registry {
namespace {

constexpr char kDayForm[] = "%Y%m%d";
constexpr char kSecondForm[] = "%Y%m%dT%H%M%S";

// Removes what follows the last dash, if that starts with `mark`.
std::optional<std::string_view> TakeLastPart(std::string_view& text, std::string_view mark) {
  const size_t dash = text.rfind('-');
  if (dash == std::string_view::npos || !text.substr(dash + 1).starts_with(mark)) return {};
  const std::string_view part = text.substr(dash + 1 + mark.size());
  text = text.substr(0, dash);
  return part;
}

// Whether anything in the source could be a strftime directive for less than a day.
bool MayShowTheHour(std::string_view source) {
  for (size_t at = source.find('%'); at != std::string_view::npos; at = source.find('%', at + 1)) {
    if (at > 0 && source[at - 1] == '{') continue;
    const size_t letter = source.find_first_not_of("-_^#0123456789EO", at + 1);
    if (letter != std::string_view::npos &&
        source.find_first_of("HIMSPTXRcklprs", letter) == letter) {
      return true;
    }
  }
  return false;
}

std::string LocalTime(std::time_t moment, const char* form) {
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), form, localtime_r(&moment, &parts))};
}

}  // namespace

Fingerprint Fingerprint::Of(const engine::EngineInfo& engine, const text::Tokenizer& tokenizer,
                            const std::string& templates, const std::string& sampling_defaults) {
  std::string source = templates;
  for (const auto& [name, token] : tokenizer.template_tokens()) {
    if (templates.find(name) != std::string::npos) source += name + token;
  }
  const uint64_t digest =
      XXH3_64bits_withSeed(sampling_defaults.data(), sampling_defaults.size(), tokenizer.digest());
  return {fmt::format("{}-{:08x}", engine.fingerprint, digest >> 32),
          fmt::format("{:08x}", XXH3_64bits(source.data(), source.size()) >> 32),
          engine.max_context};
}

std::optional<Fingerprint> Fingerprint::Parse(std::string_view text) {
  Fingerprint parsed{.time = std::string(TakeLastPart(text, "d").value_or(""))};
  const std::optional<std::string_view> context = TakeLastPart(text, "c");
  const std::optional<std::string_view> chat_template = TakeLastPart(text, "");
  if (!context || !chat_template) return std::nullopt;
  const char* end = context->end();
  if (std::from_chars(context->begin(), end, parsed.context).ptr != end) return std::nullopt;
  parsed.model = text;
  parsed.chat_template = *chat_template;
  return parsed;
}

std::string Fingerprint::ToString() const {
  return fmt::format("{}-{}-c{}{}{}", model, chat_template, context, time.empty() ? "" : "-d",
                     time);
}

std::string TemplateTime(std::string_view chat_template) {
  if (chat_template.find("strftime_now") == std::string_view::npos) return "";
  return LocalTime(std::time(nullptr), MayShowTheHour(chat_template) ? kSecondForm : kDayForm);
}

StatusOr<std::chrono::system_clock::time_point> ReadTemplateTime(const std::string& time) {
  const char* form = time.find('T') == std::string::npos ? kDayForm : kSecondForm;
  std::tm parts{.tm_hour = 12, .tm_isdst = -1};
  const bool read = strptime(time.c_str(), form, &parts) != nullptr;
  const std::time_t moment = std::mktime(&parts);
  // The system's clock counts nanoseconds in 64 bits.
  if (!read || moment < 0 || moment > INT64_MAX / 1'000'000'000 ||
      LocalTime(moment, form) != time) {
    return FailedPrecondition(
        "the fingerprint's time, \"{}\", is none that this server's clock shows", Excerpt(time));
  }
  return std::chrono::system_clock::from_time_t(moment);
}

GenerationSupport::GenerationSupport(const ServedModel& model, size_t grammar_cache_bytes)
    : template_sources((model.chat_template.ok() ? model.chat_template->source() : "") +
                       (model.tool_template ? model.tool_template->source() : "")),
      fingerprint(Fingerprint::Of(model.info(), *model.tokenizer, template_sources,
                                  model.sampling_defaults.ToString())),
      dialect(model.chat_template.ok() ? chat::DetectDialect(*model.chat_template)
                                       : chat::ChatDialect()),
      tool_dialect(model.tool_template ? chat::DetectDialect(*model.tool_template)
                                       : chat::ChatDialect()),
      grammars(*model.tokenizer, model.engine ? model.engine->info().vocab_size : 0,
               grammar_cache_bytes) {}

}  // namespace ropewalk::server::registry
