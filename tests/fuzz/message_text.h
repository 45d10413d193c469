#pragma once

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include <string>
#include <string_view>

#include "base/status.h"

namespace ropewalk::fuzz {

// Messages are fuzzed in their text form, which survives edits better than the wire form. The trip
// through the wire form refuses what a server would never see, such as strings that are not UTF-8.
template <typename Proto>
StatusOr<Proto> ParseText(std::string_view text) {
  const google::protobuf::LogSilencer quiet;
  Proto message;
  if (google::protobuf::TextFormat::ParseFromString(std::string(text), &message) &&
      message.ParseFromString(message.SerializeAsString())) {
    return message;
  }
  return InvalidArgument("not a message");
}

}  // namespace ropewalk::fuzz
