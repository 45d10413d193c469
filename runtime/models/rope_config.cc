// A model's rotary embedding and its scaling, from its metadata and from flags.
#include <algorithm>
#include <cmath>

#include "kernels/numeric/math.h"
#include "runtime/models/decoder_config.h"

namespace ropewalk::models {
namespace {

constexpr double kMaxFactor = 1e6;
constexpr double kMaxBase = 1e30;

Status CheckOverrides(const RopeOverrides& overrides) {
  const auto check = [](const char* flag, double value, double most) {
    if (value == 0 || (value >= 1 && value <= most)) return OkStatus();
    return InvalidArgument("{} is {}, but must be from 1 to {}", flag, value, most);
  };
  RW_RETURN_IF_ERROR(check("--rope-factor", overrides.factor, RopeOverrides::kMaxFactor));
  RW_RETURN_IF_ERROR(check("--rope-alpha", overrides.alpha, RopeOverrides::kMaxFactor));
  RW_RETURN_IF_ERROR(check("--rope-base", overrides.base, RopeOverrides::kMaxBase));
  return check("--rope-original-context", overrides.original_context, RopeOverrides::kMaxContext);
}

int Extended(int context, double factor) {
  return static_cast<int>(std::min<double>(context * factor, kMaxModelContext));
}

// 0 if the file has none.
double StoredFactor(ModelSettings& settings) {
  const double old_key = settings.Number("rope.scale_linear", 0, kMaxFactor, 0);
  const double factor = settings.Number("rope.scaling.factor", 0, kMaxFactor, old_key);
  if (factor > 0 && factor < 0.5) {
    settings.Fail(
        InvalidArgument("the RoPE scaling factor is {}, but must be at least 0.5", factor));
  }
  return factor;
}

// Converters often leave the type out, and write only what it needs.
std::string StoredType(ModelSettings& settings, double factor) {
  if (settings.HasTensor(nn::kLongDivisors)) return "longrope";
  if (settings.HasTensor(nn::kLlama3Divisors)) return "llama3";
  return settings.Take(settings.metadata().GetString(
      settings.Key("rope.scaling.type"), factor != 0 && factor != 1 ? "linear" : "none"));
}

double UsualYarnMagnitude(double factor) { return 1 + 0.1 * PortableLog(std::max(factor, 1.0)); }

void ReadYarn(ModelSettings& settings, double stored_factor, nn::RopeConfig& rope) {
  rope.scaling = nn::RopeScaling::kYarn;
  rope.fast_turns = settings.Number("rope.scaling.yarn_beta_fast", 1e-6, 1e6, 32);
  rope.slow_turns = settings.Number("rope.scaling.yarn_beta_slow", 1e-6, rope.fast_turns, 1);
  rope.truncate = settings.Flag("rope.scaling.yarn_truncate", true);
  settings.Number("rope.scaling.yarn_ext_factor", 1, 1, 1);
  settings.Number("rope.scaling.yarn_log_multiplier", 0, 0, 0);
  const double usual = UsualYarnMagnitude(rope.factor);
  rope.magnitude = settings.Number("rope.scaling.yarn_attn_factor", 0.01, 100, usual);
  // llama.cpp's converter has one key for a magnitude and for a multiplier of the usual one. Models
  // give a multiplier in order to cancel that.
  if (rope.magnitude < 1 &&
      std::abs(rope.magnitude * UsualYarnMagnitude(stored_factor) - 1) < 1e-3) {
    rope.magnitude *= static_cast<float>(usual);
  }
  if (rope.base <= 1) settings.Fail(InvalidArgument("YaRN needs a RoPE base above 1"));
}

// One set of factors serves every sequence, so that none changes as it grows.
void ReadLongRope(ModelSettings& settings, nn::RopeConfig& rope) {
  const int max_context = settings.choices().max_context;
  rope.scaling = nn::RopeScaling::kDivisors;
  const bool is_long = (max_context > 0 ? max_context : rope.context) > rope.original_context;
  rope.divisors = is_long ? nn::kLongDivisors : nn::kShortDivisors;
  const double stretch = rope.factor > 1 ? rope.factor : 1.0 * rope.context / rope.original_context;
  const double usual =
      stretch <= 1 || rope.original_context == 1
          ? 1
          : std::sqrt(1 + PortableLog(stretch) / PortableLog(rope.original_context));
  rope.magnitude = settings.Number("rope.scaling.attn_factor", 0.01, 100, usual);
}

Status ReadScaling(ModelSettings& settings, nn::RopeConfig& rope) {
  const RopeOverrides& overrides = settings.choices().rope;
  const double stored_factor = StoredFactor(settings);
  const std::string stored_type = StoredType(settings, stored_factor);
  const std::string& type = overrides.scaling.empty() ? stored_type : overrides.scaling;
  if (type == "none" || type.empty()) {
    if (overrides.factor <= 1) return OkStatus();
    return InvalidArgument("--rope-factor needs --rope-scaling linear, yarn or llama3");
  }
  const double factor = overrides.factor > 0 ? overrides.factor : stored_factor;
  rope.factor = factor > 0 ? factor : 1;
  rope.original_context =
      settings.Count("rope.scaling.original_context_length", 1, kMaxModelContext, rope.context);
  if (overrides.original_context > 0) rope.original_context = overrides.original_context;
  if (overrides.factor > 0 || type == "yarn") {
    rope.context = std::max(rope.context, Extended(rope.original_context, rope.factor));
  }

  if (type == "longrope") {
    ReadLongRope(settings, rope);
    if (settings.HasTensor(nn::kLongDivisors)) return OkStatus();
    return InvalidArgument("LongRoPE needs the model's own factors, and it has no {}",
                           nn::kLongDivisors);
  }
  if (type == "llama3" && overrides.factor == 0 && settings.HasTensor(nn::kLlama3Divisors)) {
    rope.scaling = nn::RopeScaling::kDivisors;
    rope.divisors = nn::kLlama3Divisors;
    return OkStatus();
  }
  if (type != "linear" && type != "yarn" && type != "llama3") {
    return Unimplemented(
        "RoPE scaling '{:.100}' is not supported; these are: none, linear, yarn, llama3, longrope",
        type);
  }
  if (factor == 0) return InvalidArgument("RoPE scaling '{}' needs --rope-factor", type);
  if (type == "yarn") {
    ReadYarn(settings, stored_factor, rope);
  } else {
    rope.scaling = type == "linear" ? nn::RopeScaling::kLinear : nn::RopeScaling::kLlama3;
  }
  rope.magnitude *= static_cast<float>(settings.Number("rope.scaling.attn_factor", 0.01, 100, 1));
  return OkStatus();
}

}  // namespace

nn::RopeConfig ReadRopeConfig(ModelSettings& settings, int head_dim, int trained_context) {
  const RopeOverrides& overrides = settings.choices().rope;
  nn::RopeConfig rope = {.context = trained_context};
  settings.Fail(CheckOverrides(overrides));
  if (!settings.status().ok()) return rope;
  rope.dim = settings.EvenCount("rope.dimension_count", head_dim, head_dim);
  rope.base = settings.Number("rope.freq_base", 1, kMaxBase, 10000);
  if (overrides.base > 0) rope.base = overrides.base;
  double alpha = settings.Number("rope.scaling.alpha", 1, kMaxFactor, 1);
  if (overrides.alpha > 0) alpha = overrides.alpha;
  if (alpha != 1 && rope.dim > 2)
    rope.base *= PortableExp(PortableLog(alpha) * rope.dim / (rope.dim - 2));
  settings.Fail(ReadScaling(settings, rope));
  rope.context = std::max(rope.context, Extended(trained_context, overrides.alpha));
  return rope;
}

}  // namespace ropewalk::models
