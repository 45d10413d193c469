#pragma once

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include <string>
#include <string_view>

#include "base/status.h"
#include "server/grpc/call.h"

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

template <typename Proto>
StatusOr<server::rpc::Payload> AsSent(std::string_view text) {
  RW_ASSIGN_OR_RETURN(const Proto message, ParseText<Proto>(text));
  return server::rpc::Payload{std::make_shared<std::string>(message.SerializeAsString())};
}

}  // namespace ropewalk::fuzz
