#pragma once

#include <span>
#include <string_view>

namespace ropewalk {

// The name that `typed` is the fewest edits from, ignoring case; one that holds all of `typed`
// counts as one edit away. Empty if there are no names.
std::string_view NearestName(std::string_view typed, std::span<const std::string_view> names);

}  // namespace ropewalk
