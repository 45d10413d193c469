// Errors are absl::Status values whose message names the offending thing and its value.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace ropewalk {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;

// Out of line, since each of hundreds of checks would hold a copy.
[[gnu::cold, gnu::noinline]] inline Status FormatStatus(absl::StatusCode code,
                                                        fmt::string_view format,
                                                        fmt::format_args args) {
  return {code, fmt::vformat(format, args)};
}

template <absl::StatusCode kCode>
struct StatusMaker {
  template <typename... Args>
  Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return FormatStatus(kCode, format, fmt::make_format_args(args...));
  }
};

// Called like fmt::format: InvalidArgument("top_k is {}", top_k).
inline constexpr StatusMaker<absl::StatusCode::kCancelled> Cancelled;
inline constexpr StatusMaker<absl::StatusCode::kDataLoss> DataLoss;
inline constexpr StatusMaker<absl::StatusCode::kDeadlineExceeded> DeadlineExceeded;
inline constexpr StatusMaker<absl::StatusCode::kFailedPrecondition> FailedPrecondition;
inline constexpr StatusMaker<absl::StatusCode::kInternal> Internal;
inline constexpr StatusMaker<absl::StatusCode::kInvalidArgument> InvalidArgument;
inline constexpr StatusMaker<absl::StatusCode::kNotFound> NotFound;
inline constexpr StatusMaker<absl::StatusCode::kPermissionDenied> PermissionDenied;
inline constexpr StatusMaker<absl::StatusCode::kResourceExhausted> ResourceExhausted;
inline constexpr StatusMaker<absl::StatusCode::kUnavailable> Unavailable;
inline constexpr StatusMaker<absl::StatusCode::kUnimplemented> Unimplemented;

// Debian's absl::string_view is not std::string_view.
inline std::string_view Message(const Status& status) {
  return {status.message().data(), status.message().size()};
}

// Puts "context: " before an error's message.
[[gnu::noinline]] inline Status WithContext(const Status& status, std::string_view context) {
  if (status.ok()) return status;
  Status wider(status.code(), fmt::format("{}: {}", context, Message(status)));
  status.ForEachPayload([&](auto name, const auto& payload) { wider.SetPayload(name, payload); });
  return wider;
}

}  // namespace ropewalk

#define RW_RETURN_IF_ERROR(expression)                                              \
  do {                                                                              \
    if (::absl::Status rw_status = (expression); !rw_status.ok()) return rw_status; \
  } while (false)

#define RW_CONCAT_INNER(a, b) a##b
#define RW_CONCAT(a, b) RW_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration.
#define RW_ASSIGN_OR_RETURN_INNER(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return result.status();            \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define RW_ASSIGN_OR_RETURN(target, ...) \
  RW_ASSIGN_OR_RETURN_INNER(RW_CONCAT(rw_result_, __LINE__), target, __VA_ARGS__)
