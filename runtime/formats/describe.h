// What `ropewalk inspect` prints.
#pragma once

#include <filesystem>
#include <string>

#include "runtime/formats/checkpoint.h"

namespace ropewalk::formats {

// For people: long strings and arrays are cut short.
std::string DescribeAsText(const Checkpoint& model, const std::filesystem::path& path,
                           bool list_tensors);

// For programs: strings are whole, and a long array gives only its type and length.
std::string DescribeAsJson(const Checkpoint& model, const std::filesystem::path& path,
                           bool list_tensors);

}  // namespace ropewalk::formats
