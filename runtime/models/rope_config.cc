#include "runtime/models/rope_config.h"

#include <algorithm>
#include <cmath>

#include "kernels/math.h"
#include "runtime/models/settings.h"

namespace ropewalk {
namespace {

constexpr double kMaxFactor = 1e6;
constexpr double kMaxBase = 1e30;

Status CheckOverrides(const RopeOverrides& overrides) {
  const auto check = [](const char* flag, double value, double most) {
    if (value == 0 || (value >= 1 && value <= most)) return OkStatus();
    return InvalidArgument("{} is {}, but must be from 1 to {}", flag, value, most);
  };
  RW_RETURN_IF_ERROR(check("--rope-factor", overrides.factor, kMaxFactor));
  RW_RETURN_IF_ERROR(check("--rope-alpha", overrides.alpha, kMaxFactor));
  RW_RETURN_IF_ERROR(check("--rope-base", overrides.base, kMaxBase));
  return check("--rope-original-context", overrides.original_context, kMaxModelContext);
}

int Extended(int context, double factor) {
  return static_cast<int>(std::min<double>(context * factor, kMaxModelContext));
}

// 0 if the file has none.
StatusOr<double> StoredFactor(const ModelSettings& settings) {
  RW_ASSIGN_OR_RETURN(const double old_key, settings.Number("rope.scale_linear", 0, kMaxFactor, 0));
  RW_ASSIGN_OR_RETURN(const double factor,
                      settings.Number("rope.scaling.factor", 0, kMaxFactor, old_key));
  if (factor > 0 && factor < 0.5) {
    return InvalidArgument("the RoPE scaling factor is {}, but must be at least 0.5", factor);
  }
  return factor;
}

// Converters often leave the type out, and write only what it needs.
StatusOr<std::string> StoredType(const Checkpoint& checkpoint, const ModelSettings& settings,
                                 double factor) {
  if (checkpoint.Find(kLongDivisors) != nullptr) return std::string("longrope");
  if (checkpoint.Find(kLlama3Divisors) != nullptr) return std::string("llama3");
  return settings.metadata().GetString(settings.Key("rope.scaling.type"),
                                       factor != 0 && factor != 1 ? "linear" : "none");
}

double UsualYarnMagnitude(double factor) { return 1 + 0.1 * PortableLog(std::max(factor, 1.0)); }

Status ReadYarn(const ModelSettings& settings, double stored_factor, RopeConfig& rope) {
  rope.scaling = RopeScaling::kYarn;
  RW_ASSIGN_OR_RETURN(rope.fast_turns,
                      settings.Number("rope.scaling.yarn_beta_fast", 1e-6, 1e6, 32));
  RW_ASSIGN_OR_RETURN(rope.slow_turns,
                      settings.Number("rope.scaling.yarn_beta_slow", 1e-6, rope.fast_turns, 1));
  RW_ASSIGN_OR_RETURN(
      rope.truncate, settings.metadata().GetBool(settings.Key("rope.scaling.yarn_truncate"), true));
  RW_RETURN_IF_ERROR(settings.Number("rope.scaling.yarn_ext_factor", 1, 1, 1).status());
  RW_RETURN_IF_ERROR(settings.Number("rope.scaling.yarn_log_multiplier", 0, 0, 0).status());
  const double usual = UsualYarnMagnitude(rope.factor);
  RW_ASSIGN_OR_RETURN(rope.magnitude,
                      settings.Number("rope.scaling.yarn_attn_factor", 0.01, 100, usual));
  // llama.cpp's converter has one key for a magnitude and for a multiplier of the usual one. Models
  // give a multiplier in order to cancel that.
  if (rope.magnitude < 1 &&
      std::abs(rope.magnitude * UsualYarnMagnitude(stored_factor) - 1) < 1e-3) {
    rope.magnitude *= static_cast<float>(usual);
  }
  if (rope.base <= 1) return InvalidArgument("YaRN needs a RoPE base above 1");
  return OkStatus();
}

// One set of factors serves every sequence, so that none changes as it grows.
Status ReadLongRope(const ModelSettings& settings, int max_context, RopeConfig& rope) {
  rope.scaling = RopeScaling::kDivisors;
  const bool is_long = (max_context > 0 ? max_context : rope.context) > rope.original_context;
  rope.divisors = is_long ? kLongDivisors : kShortDivisors;
  const double stretch = rope.factor > 1 ? rope.factor : 1.0 * rope.context / rope.original_context;
  const double usual =
      stretch <= 1 || rope.original_context == 1
          ? 1
          : std::sqrt(1 + PortableLog(stretch) / PortableLog(rope.original_context));
  RW_ASSIGN_OR_RETURN(rope.magnitude,
                      settings.Number("rope.scaling.attn_factor", 0.01, 100, usual));
  return OkStatus();
}

Status ReadScaling(const Checkpoint& checkpoint, const ModelSettings& settings,
                   const RopeOverrides& overrides, int max_context, RopeConfig& rope) {
  RW_ASSIGN_OR_RETURN(const double stored_factor, StoredFactor(settings));
  RW_ASSIGN_OR_RETURN(const std::string stored_type,
                      StoredType(checkpoint, settings, stored_factor));
  const std::string& type = overrides.scaling.empty() ? stored_type : overrides.scaling;
  if (type == "none" || type.empty()) {
    if (overrides.factor <= 1) return OkStatus();
    return InvalidArgument("--rope-factor needs --rope-scaling linear, yarn or llama3");
  }
  const double factor = overrides.factor > 0 ? overrides.factor : stored_factor;
  rope.factor = factor > 0 ? factor : 1;
  RW_ASSIGN_OR_RETURN(rope.original_context, settings.Count("rope.scaling.original_context_length",
                                                            1, kMaxModelContext, rope.context));
  if (overrides.original_context > 0) rope.original_context = overrides.original_context;
  if (overrides.factor > 0 || type == "yarn") {
    rope.context = std::max(rope.context, Extended(rope.original_context, rope.factor));
  }

  if (type == "longrope") {
    if (checkpoint.Find(kLongDivisors) != nullptr) return ReadLongRope(settings, max_context, rope);
    return InvalidArgument("LongRoPE needs the model's own factors, and it has no {}",
                           kLongDivisors);
  }
  if (type == "llama3" && overrides.factor == 0 && checkpoint.Find(kLlama3Divisors) != nullptr) {
    rope.scaling = RopeScaling::kDivisors;
    rope.divisors = kLlama3Divisors;
    return OkStatus();
  }
  if (type != "linear" && type != "yarn" && type != "llama3") {
    return Unimplemented(
        "RoPE scaling '{:.100}' is not supported; these are: none, linear, yarn, llama3, longrope",
        type);
  }
  if (factor == 0) return InvalidArgument("RoPE scaling '{}' needs --rope-factor", type);
  if (type == "yarn") {
    RW_RETURN_IF_ERROR(ReadYarn(settings, stored_factor, rope));
  } else {
    rope.scaling = type == "linear" ? RopeScaling::kLinear : RopeScaling::kLlama3;
  }
  RW_ASSIGN_OR_RETURN(const double extra,
                      settings.Number("rope.scaling.attn_factor", 0.01, 100, 1));
  rope.magnitude *= static_cast<float>(extra);
  return OkStatus();
}

}  // namespace

std::string RopeConfig::DescribeScaling() const {
  // The weights' hash covers Llama 3's divisors.
  if (scaling == RopeScaling::kNone || divisors == kLlama3Divisors) return "";
  return fmt::format(" {} {} {} {} {} {} {} {}", static_cast<int>(scaling), divisors, factor,
                     original_context, fast_turns, slow_turns, truncate, magnitude);
}

StatusOr<RopeConfig> ReadRopeConfig(const Checkpoint& checkpoint, const ModelSettings& settings,
                                    int head_dim, int trained_context,
                                    const RopeOverrides& overrides, int max_context) {
  RW_RETURN_IF_ERROR(CheckOverrides(overrides));
  RopeConfig rope = {.context = trained_context};
  RW_ASSIGN_OR_RETURN(rope.dim, settings.Count("rope.dimension_count", 2, head_dim, head_dim));
  if (rope.dim % 2 != 0) {
    return InvalidArgument("{} is {}, but must be even", settings.Key("rope.dimension_count"),
                           rope.dim);
  }
  RW_ASSIGN_OR_RETURN(rope.base, settings.Number("rope.freq_base", 1, kMaxBase, 10000));
  if (overrides.base > 0) rope.base = overrides.base;
  RW_ASSIGN_OR_RETURN(double alpha, settings.Number("rope.scaling.alpha", 1, kMaxFactor, 1));
  if (overrides.alpha > 0) alpha = overrides.alpha;
  if (alpha != 1 && rope.dim > 2)
    rope.base *= PortableExp(PortableLog(alpha) * rope.dim / (rope.dim - 2));
  RW_RETURN_IF_ERROR(ReadScaling(checkpoint, settings, overrides, max_context, rope));
  rope.context = std::max(rope.context, Extended(trained_context, overrides.alpha));
  return rope;
}

}  // namespace ropewalk
