#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace google::protobuf {
class Descriptor;
}

namespace ropewalk {

// About the most memory that parsing `wire` as this type takes. Two bytes can stand for a message
// of hundreds, so the length alone says little.
// Nothing if it is malformed. It must then not be parsed, since the parser reserves whatever length
// a field claims.
std::optional<int64_t> ParsedFootprint(const google::protobuf::Descriptor& type,
                                       std::string_view wire);

}  // namespace ropewalk
