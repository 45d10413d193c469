// What gpu_check would otherwise take from fmt's and spdlog's shared libraries.
#include <fmt/format-inl.h>

#include "base/log.h"

namespace fmt::detail {

template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template auto thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl(locale_ref) -> char;

}  // namespace fmt::detail

void ropewalk::LogLine(LogLevel /*level*/, std::string_view line) {
  fmt::print(stderr, "{}\n", line);
}
